#include "compiler/import/compose/contractions.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"

namespace plait::compiler::compose {
namespace {

// A character for each axis. Those under an ellipsis get numbers, counted from its right end.
using Labels = std::string;

struct Labelled {
  Tensor tensor;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

bool has_label(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

bool is_letter(char label) { return std::isalpha(static_cast<unsigned char>(label)) != 0; }

int letters_in(std::string_view term) { return std::ranges::count_if(term, is_letter); }

Labels labels_of(std::string_view term, int ellipsis_rank) {
  Labels labels(term);
  const size_t ellipsis = labels.find(kEllipsis);
  if (ellipsis != labels.npos) labels.erase(ellipsis, kEllipsis.size());
  if (!std::ranges::all_of(labels, is_letter)) reject("{} is not a list of axes", quote(term));
  for (int n = 1; ellipsis != labels.npos && n <= ellipsis_rank; ++n) {
    labels.insert(ellipsis, 1, static_cast<char>(n));
  }
  return labels;
}

// Multiplies the factors, and sums over each label that `result` lacks.
Labelled contract(std::span<const Labelled> factors, const Labels& result) {
  Builder& builder = factors.front().tensor.builder();
  std::map<char, Expr> extents;
  Labels order = result;
  for (const auto& [tensor, labels] : factors) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      Expr& extent = extents.try_emplace(labels[axis], 1).first->second;
      extent = broadcast_shapes(builder, {extent}, {tensor.extent(axis)}).front();
      if (!has_label(order, labels[axis])) order += labels[axis];
    }
  }
  const auto shape_of = [&](std::string_view labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(extents.at(label));
    return shape;
  };
  const auto term = [&](const Index& outer, const Index& inner) {
    const Index all = join(outer, inner);
    Expr product;
    for (const auto& [tensor, labels] : factors) {
      Index index;
      for (const char label : labels) index.push_back(all[order.find(label)]);
      const Expr element = tensor(broadcast_index(tensor.shape(), shape_of(labels), index));
      product = product ? product * element : element;
    }
    return product;
  };
  const Shape summed = shape_of(order.substr(result.size()));
  return {builder.reduce(shape_of(result), ir::Combiner::kSum, summed, term), result};
}

// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
std::string implicit_result(std::string_view terms) {
  std::string result(kEllipsis);
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::ranges::count(terms, label) == 1) result += label;
  }
  return result;
}

Tensor matmul_in(ElementType type, const Tensor& a, const Tensor& b) {
  Builder& builder = a.builder();
  builder.require(ir::boolean(a.rank() > 0 && b.rank() > 0), "cannot multiply scalars: {} x {}",
                  {a.shape(), b.shape()});
  const size_t rows = a.rank() > 1 ? 1 : 0;
  const size_t columns = b.rank() > 1 ? 1 : 0;
  const Expr& depth = b.extent(b.rank() - 1 - columns);
  builder.require(equal(a.extent(-1), depth), "inner dimensions differ: {} x {}",
                  {a.shape(), b.shape()});
  const Shape a_batch(a.shape().begin(), a.shape().end() - 1 - rows);
  const Shape b_batch(b.shape().begin(), b.shape().end() - 1 - columns);
  const Shape batch = broadcast_shapes(builder, a_batch, b_batch);
  const Shape shape =
      join(batch, from(a.shape(), a_batch.size()).first(rows), Exprs(b.shape()).last(columns));
  const auto term = [&](const Index& i, const Index& k) {
    const Exprs own = from(i, batch.size());
    return cast(type, a(join(broadcast_index(a_batch, batch, i), own.first(rows), k))) *
           cast(type, b(join(broadcast_index(b_batch, batch, i), k, own.last(columns))));
  };
  return builder.reduce(shape, ir::Combiner::kSum, {simpler(depth, a.extent(-1))}, term);
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  check_same_element(a, b);
  const Tensor left = widen(a);
  return cast(a.element(), matmul_in(left.element(), left, widen(b)));
}

Tensor matmul_of_bytes(const Tensor& a, const Tensor& b) {
  return matmul_in(ElementType::kI32, a, b);
}

Tensor einsum(std::string_view equation, std::span<const Tensor> operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow);
  const std::vector<std::string_view> terms = plait::split(left, ',');
  if (terms.size() != operands.size()) {
    reject("{} has {} operands, got {}", quote(equation), terms.size(), operands.size());
  }

  std::vector<Labelled> factors;
  Labels all;
  int ellipsis_rank = 0;
  for (size_t n = 0; n < terms.size(); ++n) {
    check_same_element(operands[0], operands[n]);
    const int unnamed = operands[n].rank() - letters_in(terms[n]);
    factors.push_back({widen(operands[n]), labels_of(terms[n], unnamed)});
    if (factors.back().labels.size() != operands[n].shape().size()) {
      reject("{} does not fit an operand of rank {}", quote(terms[n]), operands[n].rank());
    }
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    all += factors.back().labels;
  }
  const Labels result =
      labels_of(arrow == text.npos ? implicit_result(left) : text.substr(arrow + 2), ellipsis_rank);
  for (const char label : result) {
    if (has_label(all, label) && std::ranges::count(result, label) == 1) continue;
    reject("in {}, the result's {} is repeated or in no operand", quote(equation), label);
  }

  while (factors.size() > 2) {
    Labels needed = result;
    for (size_t n = 2; n < factors.size(); ++n) needed += factors[n].labels;
    Labels kept;
    for (const char label : factors[0].labels + factors[1].labels) {
      if (has_label(needed, label) && !has_label(kept, label)) kept += label;
    }
    factors[1] = contract(std::span(factors).first(2), kept);
    factors.erase(factors.begin());
  }
  return cast(operands[0].element(), contract(factors, result).tensor);
}

}  // namespace plait::compiler::compose
