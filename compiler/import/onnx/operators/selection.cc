// Operators that find or count elements by their value.
#include "compiler/import/compose/selection.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

Tensor non_zero(const Node& node) {
  const Tensor& x = node.input(0);
  const Tensor positions = positions_of_true(cast(ElementType::kBool, x));
  return node.builder().compute({x.rank(), positions.extent(0)}, [&](const Index& i) {
    const Index index = ir::unflatten_index(x.shape(), positions({i[1]}));
    Expr coordinate = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      coordinate = select(equal(i[0], axis), index[axis], coordinate);
    }
    return coordinate;
  });
}

Tensor flat_unless_axis_is_given(const Node& node) {
  const Tensor& x = node.input(0);
  return node.has("axis") ? x : flattened(x);
}

Tensor compress(const Node& node) {
  const Tensor x = flat_unless_axis_is_given(node);
  const Tensor& flags = node.input(1);
  const int64_t axis = node.integer("axis", 0);
  node.builder().require(equal(flags.rank(), 1), "the condition has the shape {}", {flags.shape()});
  const Tensor used = narrow(flags, 0, 0, min(flags.extent(0), x.extent(axis)));
  return take(x, positions_of_true(cast(ElementType::kBool, used)), axis);
}

Results unique(const Node& node) {
  const Tensor x = flat_unless_axis_is_given(node);
  const int64_t axis = node.integer("axis", 0);
  const auto [firsts, inverse, counts] = distinct_slices(x, axis, node.flag("sorted", true));
  return {take(x, firsts, axis), firsts, inverse, counts};
}

// For each row of `tokens` and each of `grams`, how often it occurs with gaps below `gaps`.
Tensor count_grams(const Tensor& tokens, const Tensor& grams, int64_t length, const Expr& gaps) {
  const auto matches = [&](const Index& i, const Index& k) {
    Expr all = ir::boolean(true);
    for (int64_t n = 0; n < length; ++n) {
      all = all & equal(tokens({i[0], k[1] + n * (k[0] + 1)}), grams({i[1], n}));
    }
    return cast(ElementType::kF32, if_else(less(k[1] + (length - 1) * (k[0] + 1), tokens.extent(1)),
                                           all, ir::boolean(false)));
  };
  return tokens.builder().reduce({tokens.extent(0), grams.extent(0)}, ir::Combiner::kSum,
                                 {gaps, tokens.extent(1)}, matches);
}

Tensor tf_idf_vectorizer(const Node& node) {
  Builder& builder = node.builder();
  if (node.has("pool_strings")) fail(ErrorCode::kUnsupported, "strings are not supported");
  const Tensor& x = node.input(0);
  builder.require(ir::boolean(x.rank() <= 2), "expected a vector or a matrix, got {}", {x.shape()});
  const Shape batch = join(before(x.shape(), x.rank() / 2), {});
  const Expr rows = ir::element_count(batch);
  const Tensor tokens =
      reshape(cast(ElementType::kI64, x), {rows, ir::element_count(from(x.shape(), batch.size()))});
  const Tensor pool = node.list("pool_int64s", ElementType::kI64);
  const Tensor columns = node.list("ngram_indexes", ElementType::kI64);
  const std::vector<int64_t> listed = node.integers("ngram_indexes");
  const auto [lowest, highest] = std::ranges::minmax_element(listed);
  if (listed.empty() || *lowest < 0 || *highest >= kAnyExtent.max) {
    reject("ngram_indexes must be positions in the output");
  }

  Tensor counts = full(builder, {rows, *highest + 1}, ir::number(ElementType::kF32, 0));
  std::vector<int64_t> starts = node.integers("ngram_counts");
  starts.push_back(*pool.extent(0).as_integer());
  if (starts.front() < 0 || !std::ranges::is_sorted(starts))
    reject("ngram_counts do not fit the pool");
  const Expr skips = clamp(node.integer("max_skip_count"), 0, tokens.extent(1));
  for (int64_t length = 1, done = 0; length < std::ssize(starts); ++length) {
    const int64_t size = starts[length] - starts[length - 1];
    const int64_t count = size / length;
    const int64_t first = std::exchange(done, done + count);
    if (done > std::ssize(listed)) reject("there are more n-grams than ngram_indexes");
    if (count == 0 || length < node.integer("min_gram_length") ||
        length > node.integer("max_gram_length")) {
      continue;
    }
    const Tensor grams = reshape(narrow(pool, 0, starts[length - 1], size), {count, length});
    const Tensor found = count_grams(tokens, grams, length, length == 1 ? 1 : skips + 1);
    counts =
        scatter_along_axis(counts, broadcast_to(narrow(columns, 0, first, count), found.shape()),
                           found, 1, ir::Combiner::kSum);
  }
  const size_t mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == 1) counts = map(counts, [](const Expr& count) { return min(count, like(count, 1)); });
  if (mode != 0 && !node.reals("weights").empty()) {
    counts = counts * align_with(node.list("weights", ElementType::kF32), counts, 1);
  }
  return reshape(counts, join(batch, {{counts.extent(1)}}));
}

constexpr Operator kSelectionOperators[] = {
    {"NonZero", 9, non_zero},
    {"Compress", 9, compress},
    {"Unique", 11, unique},
    {"TfIdfVectorizer", 9, tf_idf_vectorizer},
};

}  // namespace

std::span<const Operator> selection_operators() { return kSelectionOperators; }

}  // namespace plait::compiler::onnx
