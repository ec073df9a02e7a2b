// Interprets a compute op.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "compiler/ir/tensor_ops.h"

namespace plait::ir {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;

// Combines each run of `length` terms into one element.
class Reducer {
 public:
  Reducer(const Reduction& reduction, int64_t length, ElementStream terms)
      : op_(scalar_op_of(reduction.combiner)),
        type_(reduction.term.type()),
        identity_(identity_of(reduction.combiner, type_).scalar()),
        sums_floats_(reduction.combiner == Combiner::kSum && is_float(type_)),
        length_(length),
        terms_(std::move(terms)) {}

  Scalar next() {
    Scalar total = identity_;
    for (int64_t left = length_; left > 0;) {
      if (pending_.empty()) pending_ = terms_.next();
      const size_t count = std::min<size_t>(left, pending_.size());
      total = combine(total, pending_.first(count));
      pending_ = pending_.subspan(count);
      left -= static_cast<int64_t>(count);
    }
    return sums_floats_ ? round_to(type_, total.real) : total;
  }

 private:
  Scalar combine(Scalar total, std::span<const Scalar> terms) const {
    if (sums_floats_) {
      for (const Scalar term : terms) total.real += term.real;
      return total;
    }
    if (op_ == ScalarOp::kAdd) {
      auto sum = static_cast<uint64_t>(total.integer);
      for (const Scalar term : terms) sum += static_cast<uint64_t>(term.integer);
      return wrap_to(type_, static_cast<int64_t>(sum));
    }
    if (op_ == ScalarOp::kMax && is_float(type_)) {
      for (const Scalar term : terms)
        total.real = total.real > term.real || std::isnan(total.real) ? total.real : term.real;
      return total;
    }
    for (const Scalar& term : terms) {
      const Scalar before = total;
      const Scalar* operands[] = {&before, &term};
      apply_to_elements(op_, type_, type_, operands, {&total, 1});
    }
    return total;
  }

  ScalarOp op_;
  ElementType type_;
  Scalar identity_;
  bool sums_floats_;
  int64_t length_;
  ElementStream terms_;
  std::span<const Scalar> pending_;
};

}  // namespace

void interpret_compute(const Op& op, std::span<const int64_t> shape,
                       std::span<const int64_t> reduced, Leaves leaves, const ByteSink& sink) {
  std::optional<Reducer> reducer;
  if (op.reduction) {
    std::vector<int64_t> all(shape.begin(), shape.end());
    all.insert(all.end(), reduced.begin(), reduced.end());
    reducer.emplace(*op.reduction, product_of(reduced),
                    ElementStream(op.reduction->term, all, leaves));
    leaves.accumulators = [&](std::span<Scalar> totals) {
      for (Scalar& total : totals) total = reducer->next();
    };
  }
  ElementStream stream(op.body, {shape.begin(), shape.end()}, std::move(leaves));
  std::vector<std::byte> piece;
  for (auto values = stream.next(); !values.empty(); values = stream.next()) {
    const size_t start = piece.size();
    piece.resize(start + values.size() * size_of(op.type.element));
    store_elements(op.type.element, values, &piece[start]);
    if (piece.size() < kPieceBytes) continue;
    sink(piece);
    piece.clear();
  }
  if (!piece.empty()) sink(piece);
}

}  // namespace plait::ir
