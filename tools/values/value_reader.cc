#include "tools/values/value_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "tools/values/random_tensor.h"
#include "tools/values/tensor_text.h"

namespace plait::tools {
namespace {

constexpr std::string_view kIgnored = "(ignored)";

bool is_number(std::string_view text) {
  const std::string copy(text);
  char* end = nullptr;
  std::strtod(copy.c_str(), &end);
  return !copy.empty() && *end == '\0';
}

bool names_file(std::string_view text) {
  return text.find_first_of("@+*") == 0 && !is_number(text);
}
bool is_random(std::string_view text) { return text == "random" || text.starts_with("random:"); }
std::string_view head_of(std::string_view text) { return text.substr(0, text.find('=')); }

// Whether its shape depends on symbolic dimensions, which other inputs may decide.
bool needs_extents(std::string_view text) {
  const std::optional<TensorType> type = parse_tensor_type(head_of(text));
  return type ? !type->is_static() : is_random(text);
}

std::string symbol_at(const Parameter& parameter, size_t axis) {
  return axis < parameter.symbols.size() ? parameter.symbols[axis] : "";
}

std::string names_in(const Archive& archive) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> names;
  for (auto entry = archive.begin(); entry != archive.end() && names.size() < kMostListed;
       ++entry) {
    names.push_back(quote(entry->first));
  }
  if (archive.size() > kMostListed) names.emplace_back("...");
  return names.empty() ? "nothing" : fmt::format("{}", fmt::join(names, ", "));
}

void check_head(std::string_view text, const Parameters& parameters) {
  const std::string_view head = head_of(text);
  if (head == text || names_file(text) || parse_tensor_type(head)) return;
  reject("{} is neither a type such as 2x2xf32 nor the name of an {}{}; the function has {}",
         quote(head), parameters.role, suggestion(head, parameters.names()), parameters.summary());
}

// For text that has no type, and cannot be a scalar either.
[[noreturn]] void reject_untyped(std::string_view text, const TensorType& type) {
  const std::string shown = printable(text.substr(0, 60));
  for (const std::string_view extension : {".npy", ".npz", ".pb", ".safetensors"}) {
    if (text.ends_with(extension)) reject("to read a file, write @{}", printable(text));
  }
  reject("expected {0}, got \"{1}\"; write its shape and type first, as in {0}=1 2 3",
         type.to_string(), shown);
}

}  // namespace

ValueReader::ValueReader(ReadOptions options)
    : options_(std::move(options)), extents_(options_.dimensions) {}

// What `text` stands for: itself, or the tensors of the file that it names.
std::vector<ValueReader::Value> ValueReader::expand(std::string_view text,
                                                    const std::string& name) {
  if (!names_file(text)) return {{.text = std::string(text)}};
  const std::string path(text.substr(1));
  if (files_.is_archive(path)) {
    const Archive archive = files_.archive(path);
    const auto entry = archive.size() == 1 ? archive.begin() : archive.find(name);
    if (entry == archive.end()) {
      reject("{}: holds no {}, but {}", path, quote(name), names_in(archive));
    }
    return {{.tensor = entry->second(), .origin = path}};
  }
  if (text[0] == '@') return {{.tensor = files_.first(path), .origin = path}};
  std::vector<Value> values = {{.tensor = files_.next(path), .origin = path}};
  while (text[0] == '*' && files_.has_next(path)) {
    values.push_back({.tensor = files_.next(path), .origin = path});
  }
  return values;
}

void ValueReader::read_archive(const std::string& path, const Parameters& parameters,
                               Values& by_name, std::vector<Value>& by_position) {
  const Archive archive = files_.archive(path);
  bool used = false;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto entry = archive.find(parameters[i].name);
    if (entry == archive.end()) continue;
    by_name[i] = {.tensor = entry->second(), .origin = path};
    used = true;
  }
  if (used) return;
  // numpy.savez numbers the arrays that it is given without names.
  if (!archive.contains("arr_0")) {
    reject("{}: holds {}, but the function has {}", path, names_in(archive), parameters.summary());
  }
  for (int i = 0; archive.contains(fmt::format("arr_{}", i)); ++i) {
    by_position.push_back({.tensor = archive.at(fmt::format("arr_{}", i))(), .origin = path});
  }
}

ValueReader::Values ValueReader::assign(const Parameters& parameters,
                                        std::span<const std::string> texts, bool partial,
                                        std::string_view flag) {
  Values values(parameters.size());
  Values archived(parameters.size());
  std::vector<Value> by_position;
  try {
    for (std::string_view text : texts) {
      if (const std::optional<size_t> index = parameters.take_name(text)) {
        std::vector<Value> found = expand(text, parameters[*index].name);
        if (values[*index] || found.size() > 1) {
          reject("{} is given more than once", parameters.label(*index));
        }
        values[*index] = std::move(found[0]);
      } else if (names_file(text) && files_.is_archive(std::string(text.substr(1)))) {
        read_archive(std::string(text.substr(1)), parameters, archived, by_position);
      } else {
        check_head(text, parameters);
        std::ranges::move(expand(text, ""), std::back_inserter(by_position));
      }
    }
  } catch (const Error& error) {
    throw error.at(flag);
  }

  std::vector<bool> taken;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i]) values[i] = std::move(archived[i]);
    taken.push_back(values[i].has_value());
  }
  const std::vector<size_t> indices =
      parameters.positions(taken, by_position.size(), partial, flag);
  for (size_t i = 0; i < indices.size(); ++i) values[indices[i]] = std::move(by_position[i]);
  return values;
}

TensorType ValueReader::resolve(TensorType type, const Parameter& parameter) {
  if (type.is_static()) return type;
  if (type.shape.size() != parameter.type.shape.size()) {
    reject("expected {}, got {}", parameter.type.to_string(), type.to_string());
  }
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    int64_t& extent = type.shape[axis];
    if (extent == kDynamic) extent = parameter.type.shape[axis];
    if (extent != kDynamic) continue;
    const std::string symbol = symbol_at(parameter, axis);
    if (symbol.empty()) reject("the extent of axis {} is not known; write it out", axis);
    if (!extents_.contains(symbol)) {
      if (!options_.fill_missing || !options_.typical.contains(symbol)) {
        reject("axis {} is dynamic; give its extent with --dim={}=N", axis, printable(symbol));
      }
      extents_[symbol] = options_.typical[symbol];
      choices_.push_back(fmt::format("--dim={}={}", printable(symbol), extents_[symbol]));
    }
    extent = extents_[symbol];
  }
  return type;
}

HostTensor ValueReader::parse(const Parameter& parameter, size_t index, std::string_view text) {
  const std::string_view head = head_of(text);
  std::optional<TensorType> type = parse_tensor_type(head);
  if (type) {
    text.remove_prefix(std::min(head.size() + 1, text.size()));
  } else if (is_random(text)) {
    type = parameter.type;
  } else if (head != text) {
    reject("{} is not a type such as 2x2xf32", quote(head));
  } else if (parameter.type.shape.empty() && !text.ends_with(".npy")) {
    HostTensor scalar(parameter.type);
    parse_element(parameter.type.element, text, scalar.at(0));
    return scalar;
  } else {
    reject_untyped(text, parameter.type);
  }

  type = resolve(*type, parameter);
  if (text.starts_with('@')) return files_.raw(std::string(text.substr(1)), *type);
  if (!is_random(text)) return parse_elements(*type, text);
  const std::string range = text == "random"
                                ? default_random_range(type->element, parameter.index_limit)
                                : std::string(text.substr(text.find(':') + 1));
  return random_tensor(*type, range, (static_cast<uint64_t>(options_.seed) << 20) + index);
}

void ValueReader::learn_extents(const Parameters& inputs, size_t index, const TensorType& type) {
  const Parameter& parameter = inputs[index];
  if (type.shape.size() != parameter.type.shape.size()) return;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    const std::string symbol = symbol_at(parameter, axis);
    if (symbol.empty() || type.shape[axis] == kDynamic) continue;
    extents_.try_emplace(symbol, type.shape[axis]);
    const auto fixed = options_.dimensions.find(symbol);
    if (fixed != options_.dimensions.end() && fixed->second != type.shape[axis]) {
      reject("{}: {} disagrees with --dim={}={} on axis {}", inputs.label(index), type.to_string(),
             printable(symbol), fixed->second, axis);
    }
  }
}

HostTensor ValueReader::evaluate(const Parameters& parameters, size_t index,
                                 const Value& value) try {
  const Parameter& parameter = parameters[index];
  HostTensor tensor = value.tensor ? *value.tensor : parse(parameter, index, value.text);
  tensor.settle_type(parameter.type.element);
  if (tensor.type().element != parameter.type.element) {
    reject("expected {}, {} {}", parameter.type.to_string(),
           value.tensor ? "but " + value.origin + " holds" : "got", tensor.type().to_string());
  }
  return tensor;
} catch (const Error& error) {
  throw error.at(parameters.label(index));
}

std::vector<HostTensor> ValueReader::read_inputs(const Parameters& inputs,
                                                 std::span<const std::string> texts) {
  Values values = assign(inputs, texts, options_.fill_missing, "--input");
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!values[i] && !options_.fill_missing) {
      reject("no --input gives {}; the function has {}", inputs.label(i), inputs.summary());
    }
    if (!values[i]) continue;
    const std::string& text = values[i]->text;
    if (!needs_extents(text)) values[i]->tensor = evaluate(inputs, i, *values[i]);
    const std::optional<TensorType> type =
        values[i]->tensor ? values[i]->tensor->type() : parse_tensor_type(head_of(text));
    if (type) learn_extents(inputs, i, *type);
  }
  // What is left takes its shape from the extents that the others have decided.
  std::vector<HostTensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value value = values[i].value_or(Value{.text = "random"});
    tensors.push_back(value.tensor ? *value.tensor : evaluate(inputs, i, value));
    if (values[i]) continue;
    const TensorType& type = tensors.back().type();
    choices_.push_back(fmt::format("--input={}={}=random:{}", printable(inputs[i].name),
                                   type.to_string(),
                                   default_random_range(type.element, inputs[i].index_limit)));
  }
  return tensors;
}

std::vector<std::optional<HostTensor>> ValueReader::read_expected(
    const Parameters& outputs, std::span<const std::string> texts) {
  const Values values = assign(outputs, texts, false, "--expected_output");
  std::vector<std::optional<HostTensor>> tensors(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (values[i] && values[i]->text != kIgnored) tensors[i] = evaluate(outputs, i, *values[i]);
  }
  return tensors;
}

}  // namespace plait::tools
