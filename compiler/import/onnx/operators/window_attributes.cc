#include "compiler/import/onnx/operators/window_attributes.h"

#include "base/error.h"
#include "base/text.h"

namespace plait::compiler::onnx {

std::vector<int64_t> list_of(const Node& node, std::string_view name, size_t count,
                             int64_t fallback) {
  std::vector<int64_t> values = node.integers(name);
  if (values.empty()) values.assign(count, fallback);
  if (values.size() != count) {
    reject("attribute {} has {} values, expected {}", quote(name), values.size(), count);
  }
  return values;
}

compose::Window window_of(const Node& node, compose::Exprs sizes) {
  using compose::Padding;
  const size_t rank = sizes.size();
  const std::vector<int64_t> strides = list_of(node, "strides", rank, 1);
  const std::vector<int64_t> dilations = list_of(node, "dilations", rank, 1);
  std::vector<int64_t> pads = list_of(node, "pads", 2 * rank, 0);
  const auto padding =
      node.choice<std::optional<Padding>>("auto_pad", {{"NOTSET", Padding::kGiven},
                                                       {"", Padding::kGiven},
                                                       {"VALID", std::nullopt},
                                                       {"SAME_UPPER", Padding::kSameUpper},
                                                       {"SAME_LOWER", Padding::kSameLower}});
  if (!padding) pads.assign(pads.size(), 0);
  compose::Window window{.padding = padding.value_or(Padding::kGiven),
                         .overhangs = node.flag("ceil_mode")};
  for (size_t n = 0; n < rank; ++n) {
    window.axes.push_back({sizes[n], strides[n], dilations[n], {pads[n], pads[rank + n]}});
  }
  return window;
}

compose::Window pool_window(const Node& node) {
  const std::vector<int64_t> sizes = node.integers("kernel_shape");
  return window_of(node, compose::Shape(sizes.begin(), sizes.end()));
}

compose::Window window_for(const Node& node, const Tensor& weights) {
  const compose::Exprs sizes = compose::from(weights.shape(), weights.axis(2));
  if (!node.has("kernel_shape")) return window_of(node, sizes);
  // The attribute is static even where the weights' shape is not.
  const std::vector<int64_t> listed = list_of(node, "kernel_shape", sizes.size(), 1);
  const compose::Shape stated(listed.begin(), listed.end());
  for (size_t n = 0; n < sizes.size(); ++n) {
    node.builder().require(equal(sizes[n], stated[n]), "kernel_shape is {}, but the weights are {}",
                           {stated, weights.shape()});
  }
  return window_of(node, stated);
}

}  // namespace plait::compiler::onnx
