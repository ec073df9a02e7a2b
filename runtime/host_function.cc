#include "runtime/host_function.h"

#include <fmt/format.h>

#include <memory>
#include <utility>

#include "base/error.h"
#include "base/hal_abi.h"
#include "base/text.h"
#include "runtime/call/input_check.h"

namespace plait::runtime {
namespace {

using TensorInfos = std::vector<std::unique_ptr<schema::TensorInfoT>>;

std::string format_types(const TensorInfos& tensors) {
  std::vector<std::string> types;
  for (const auto& tensor : tensors) types.push_back(format_type(*tensor));
  return fmt::format("({})", fmt::join(types, ", "));
}

std::unique_ptr<schema::TensorInfoT> parse_tensor_type(std::string_view text) {
  std::vector<std::string_view> words = split(text, 'x');
  const std::optional<ElementType> element = parse_element_type(words.back());
  if (!element) reject("{} is no element type", quote(words.back()));
  words.pop_back();
  auto tensor = std::make_unique<schema::TensorInfoT>();
  tensor->element_type = static_cast<uint8_t>(*element);
  for (const std::string_view word : words) {
    const int64_t extent = parse_integer(word).value_or(-1);
    if (extent < 0 && word != "?") reject("{} is no extent", quote(word));
    tensor->shape.emplace_back(std::make_unique<schema::DimensionT>())->extent = extent;
  }
  return tensor;
}

TensorInfos parse_tensor_types(std::string_view list) {
  TensorInfos tensors;
  if (list.empty()) return tensors;
  for (const std::string_view type : split(list, ',')) tensors.push_back(parse_tensor_type(type));
  return tensors;
}

}  // namespace

std::string format_signature(const schema::SignatureT& signature) {
  return format_types(signature.inputs) + " -> " + format_types(signature.outputs);
}

HostFunction::HostFunction(std::string name, std::string_view signature, Body body)
    : body_(std::move(body)) {
  constexpr std::string_view kArrow = ")->(";
  signature_.name = std::move(name);
  std::string text(signature);
  std::erase(text, ' ');
  try {
    const size_t arrow = text.find(kArrow);
    if (arrow == text.npos || !text.starts_with('(') || !text.ends_with(')')) {
      reject("expected one such as \"(?x4xf32, i64) -> (?xf32)\"");
    }
    text.pop_back();
    signature_.inputs = parse_tensor_types(text.substr(1, arrow - 1));
    signature_.outputs = parse_tensor_types(text.substr(arrow + kArrow.size()));
  } catch (const Error& error) {
    throw error.at(
        fmt::format("host function {}: signature {}", quote(signature_.name), quote(signature)));
  }
}

HostCall::HostCall(Ref<HostFunction> function, std::vector<Ref<Tensor>> inputs,
                   Ref<Binding> binding, Ref<Watch> watch)
    : function_(std::move(function)),
      binding_(std::move(binding)),
      watch_(std::move(watch)),
      inputs_(std::move(inputs)),
      results_(function_->signature_.outputs.size()) {
  for (const Ref<Tensor>& input : inputs_) {
    views_.push_back({sizeof(plait_tensor_view),
                      static_cast<plait_element_type>(input->element_type()), input->shape().size(),
                      input->shape().data(), input->buffer()->host_data() + input->offset(),
                      static_cast<size_t>(input->bytes())});
  }
  for (const plait_tensor_view& view : views_) view_pointers_.push_back(&view);
}

void HostCall::run() {
  // The application's memory is let go of here, before anything can learn that the call has ended.
  const std::vector<Ref<Tensor>> inputs = std::move(inputs_);
  try {
    function_->body_(*this);
    for (size_t i = 0; i < results_.size(); ++i) {
      if (!results_[i]) reject("gave no result {}", i);
    }
  } catch (const Error& error) {
    throw error.at("host function " + quote(function_->signature_.name));
  }
}

void* HostCall::allocate_result(size_t index, const int64_t* shape) {
  if (index >= results_.size()) reject("there is no result {} among {}", index, results_.size());
  const schema::TensorInfoT& declared = *function_->signature_.outputs[index];
  const auto element = static_cast<ElementType>(declared.element_type);
  if (shape == nullptr && !declared.shape.empty()) reject("shape is NULL");
  const std::span extents(shape, declared.shape.size());
  const int64_t bytes = byte_size(element, extents);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (declared.shape[axis]->extent < 0 || declared.shape[axis]->extent == extents[axis]) continue;
    reject("result {} must be {}, not {}", index, format_type(declared),
           format_type(element, extents));
  }
  results_[index] =
      make_ref<Tensor>(nullptr, binding_->allocate(kHostDevice, bytes), 0, element, extents);
  return results_[index]->buffer()->host_data();
}

void HostCall::poll() const {
  if (watch_) watch_->poll();
}

}  // namespace plait::runtime
