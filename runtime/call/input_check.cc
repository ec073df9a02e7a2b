#include "runtime/call/input_check.h"

#include <fmt/format.h>

#include <limits>
#include <memory>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace plait::runtime {
namespace {

void check_count(const schema::SignatureT& signature, std::string_view noun,
                 const std::vector<std::unique_ptr<schema::TensorInfoT>>& parameters,
                 size_t given) {
  if (given == parameters.size()) return;
  std::string names;
  for (const auto& parameter : parameters) {
    names += (names.empty() ? " (" : ", ") + quote(parameter->name);
  }
  reject("function {}: expected {} {}{}{}{}, got {}", quote(signature.name), parameters.size(),
         noun, parameters.size() == 1 ? "" : "s", names, names.empty() ? "" : ")", given);
}

[[noreturn]] void mismatch(size_t index, const schema::TensorInfoT& expected, const Tensor& given,
                           std::string_view condition = {}) {
  reject("input {} {}: expected {}{}, got {}", index, quote(expected.name), format_type(expected),
         condition, format_type(given.element_type(), given.shape()));
}

std::string describe_bounds(const schema::SymbolT& symbol) {
  const std::string name = printable(symbol.name);
  if (symbol.max == std::numeric_limits<int64_t>::max()) {
    return fmt::format(" with {} at least {}", name, symbol.min);
  }
  return fmt::format(" with {} from {} to {}", name, symbol.min, symbol.max);
}

}  // namespace

std::string format_type(const schema::TensorInfoT& tensor) {
  std::vector<int64_t> shape;
  for (const auto& dimension : tensor.shape) shape.push_back(dimension->extent);
  return format_type(static_cast<ElementType>(tensor.element_type), shape);
}

void check_counts(const schema::SignatureT& signature, size_t inputs, size_t outputs) {
  check_count(signature, "input", signature.inputs, inputs);
  check_count(signature, "output", signature.outputs, outputs);
}

void InputCheck::begin(const schema::SignatureT& signature) {
  signature_ = &signature;
  symbols_.assign(signature.symbols.size(), {});
}

void InputCheck::check(size_t index, const Tensor& tensor) {
  const schema::TensorInfoT& expected = *signature_->inputs[index];
  if (static_cast<ElementType>(expected.element_type) != tensor.element_type() ||
      expected.shape.size() != tensor.shape().size()) {
    mismatch(index, expected, tensor);
  }
  for (size_t axis = 0; axis < expected.shape.size(); ++axis) {
    const schema::DimensionT& dimension = *expected.shape[axis];
    const int64_t extent = tensor.shape()[axis];
    if (dimension.extent >= 0 && extent != dimension.extent) mismatch(index, expected, tensor);
    if (dimension.extent >= 0 || dimension.symbol < 0) continue;

    const schema::SymbolT& symbol = *signature_->symbols[dimension.symbol];
    Sighting& first = symbols_[dimension.symbol];
    if (first.extent < 0) first = {extent, index};
    if (extent != first.extent) {
      mismatch(index, expected, tensor,
               fmt::format(" with {} = {} (from {})", printable(symbol.name), first.extent,
                           quote(signature_->inputs[first.input]->name)));
    }
    if (extent < symbol.min || extent > symbol.max) {
      mismatch(index, expected, tensor, describe_bounds(symbol));
    }
  }
}

}  // namespace plait::runtime
