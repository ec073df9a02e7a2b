#include "compiler/schedule/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "base/utf8.h"
#include "compiler/codegen/cpu_target.h"

namespace plait::compiler {
namespace {

// Finds what the library's parser would pass over, or report in its own terms.
class JsonChecker : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_array() override { return leave(); }

  bool start_object(size_t /*size*/) override {
    objects_.emplace_back();
    return enter();
  }
  bool end_object() override {
    objects_.pop_back();
    return leave();
  }
  bool key(string_t& key) override {
    if (!objects_.back().keys.insert(key).second) {
      reject("the key {} appears twice{}", quote(key),
             objects_.size() > 1 ? " in " + quote(objects_[objects_.size() - 2].latest) : "");
    }
    objects_.back().latest = key;
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);  // The exception's own name.
    reject("is not JSON: {}", valid_utf8(message));
  }

 private:
  struct Object {
    std::set<std::string> keys;
    std::string latest;
  };

  bool enter() {
    if (++depth_ <= limits::kJsonNesting) return true;
    fail(ErrorCode::kResourceExhausted, "nests deeper than the limit of {}", limits::kJsonNesting);
  }
  bool leave() {
    --depth_;
    return true;
  }

  std::vector<Object> objects_;
  int depth_ = 0;
};

}  // namespace

JsonValue JsonValue::parse(std::string_view text, std::string_view what) {
  if (const std::string_view kind = recognise_file(text); !kind.empty())
    reject("is {}, not {}", kind, what);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != text.npos) {
    reject("seems to be UTF-16; save it as UTF-8");
  }
  JsonChecker checker;
  nlohmann::json::sax_parse(text, &checker, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  return {std::make_shared<nlohmann::json>(nlohmann::json::parse(
              text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true)),
          ""};
}

void JsonValue::refuse(std::string_view message) const {
  reject("{}{}{}", place_, place_.empty() ? "" : ": ", message);
}

void JsonValue::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  constexpr size_t kMostShown = 40;
  const std::string got = value_->is_array() ? "a list"
                          : value_->is_object()
                              ? "an object"
                              : value_->dump(-1, ' ', /*ensure_ascii=*/true).substr(0, kMostShown);
  refuse(fmt::format("expected {}, got {}", wanted, got));
}

bool JsonValue::is_null() const { return value_->is_null(); }

std::string JsonValue::text() const {
  expect(value_->is_string(), "a string");
  return value_->get<std::string>();
}

int64_t JsonValue::integer(int64_t least, int64_t most) const {
  const bool wraps = value_->is_number_unsigned() && value_->get<uint64_t>() > INT64_MAX;
  expect(value_->is_number_integer() && !wraps && least <= value_->get<int64_t>() &&
             value_->get<int64_t>() <= most,
         fmt::format("a whole number from {} to {}", least, most));
  return value_->get<int64_t>();
}

double JsonValue::number(std::string_view what, double least, double most) const {
  expect(value_->is_number() && least <= value_->get<double>() && value_->get<double>() <= most,
         fmt::format("{}, from {:g} to {:g}", what, least, most));
  return value_->get<double>();
}

DeviceSpec JsonValue::device() const {
  expect(value_->is_string(), R"(a device such as "cpu,threads=2")");
  try {
    DeviceSpec device = DeviceSpec::parse(text());
    if (!device.arch.empty()) CpuTarget::variants(device.arch);  // Throws on an unknown name.
    return device;
  } catch (const Error& error) {
    throw error.at(place_);
  }
}

std::vector<JsonValue> JsonValue::elements() const {
  expect(value_->is_array(), "a list");
  std::vector<JsonValue> elements;
  for (const nlohmann::json& element : *value_) {
    elements.push_back({{value_, &element}, fmt::format("{}[{}]", place_, elements.size())});
  }
  return elements;
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::members() const {
  expect(value_->is_object(), "an object");
  std::vector<std::pair<std::string, JsonValue>> members;
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
    members.emplace_back(key, JsonValue({value_, &value}, place_ + '[' + quote(key) + ']'));
  }
  return members;
}

void JsonValue::allow_keys(const std::vector<std::string>& keys) const {
  expect(value_->is_object(), "an object");
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
    if (std::ranges::count(keys, key) > 0) continue;
    refuse(fmt::format("unknown key {}{}; the keys are {}", quote(key), suggestion(key, keys),
                       fmt::join(keys, ", ")));
  }
}

bool JsonValue::has(const std::string& key) const { return value_->contains(key); }

std::optional<JsonValue> JsonValue::find(const std::string& key) const {
  expect(value_->is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end()) return std::nullopt;
  return JsonValue({value_, &*found}, place_.empty() ? key : place_ + '.' + key);
}

JsonValue JsonValue::at(const std::string& key) const {
  std::optional<JsonValue> value = find(key);
  if (!value) refuse(fmt::format("the key {} is missing", quote(key)));
  return std::move(*value);
}

void JsonValue::check_version(int newest) const {
  const int64_t version = at("version").integer(1, INT32_MAX);
  if (version <= newest) return;
  fail(ErrorCode::kUnsupported,
       "needs a Plait that reads version {} of its format, and Plait {} reads up to version {}",
       version, PLAIT_VERSION, newest);
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const Character character = first_character(text);
    const bool is_malformed = character.code == Character::kMalformed;
    valid += is_malformed ? "\uFFFD" : text.substr(0, character.length);
    text.remove_prefix(character.length);
  }
  return valid;
}

}  // namespace plait::compiler
