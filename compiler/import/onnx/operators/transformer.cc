// Attention, and the operators that prepare its inputs and keep its caches.
#include "base/error.h"
#include "compiler/import/compose/attention.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

// To [batch, heads, sequence, size], from that or from [batch, sequence, heads * size].
Tensor as_heads(const Node& node, const Tensor& x, std::string_view heads) {
  node.builder().require(ir::boolean(x.rank() == 3 || x.rank() == 4),
                         "expected rank 3 or 4, got {}", {x.shape()});
  return x.rank() == 4 ? x : split_heads(x, node.integer(heads));
}

// Back to the rank of the node's first input.
Tensor as_given(const Node& node, const Tensor& x) {
  return node.input(0).rank() == 4 ? x : merge_heads(x);
}

// What the mask, the causal rule, the window and the lengths add to `scores`, if any is given.
std::optional<Tensor> attention_bias(const Node& node, const Tensor& scores) {
  const ElementType type = scores.element();
  const Expr& queries = scores.extent(2);
  const Expr& keys = scores.extent(3);
  std::optional<Tensor> bias;
  if (const Tensor* mask = node.optional_input(3)) {
    const Tensor added = map(*mask, [&](const Expr& e) {
      return e.type() == ElementType::kBool ? select(e, ir::number(type, 0), masked_out(type))
                                            : cast(type, e);
    });
    node.builder().require(less_equal(added.extent(-1), keys), "the mask {} does not fit {}",
                           {added.shape(), scores.shape()});
    bias = pad(added, {{{0, keys - added.extent(-1)}}}, masked_out(type));
    require_broadcast(node.builder(), bias->shape(), scores.shape());
  }

  const Tensor* past = node.optional_input(4);
  std::optional<Tensor> lengths;
  if (node.optional_input(6)) lengths = reshape(node.input(6), {scores.extent(0)});
  const int64_t left = node.integer("left_window_size", -1);
  const int64_t right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
  if (!lengths && left < 0 && right < 0) return bias;
  const Shape shape = {lengths ? scores.extent(0) : 1, 1, queries, keys};
  const Tensor rule = node.builder().compute(shape, [&](const Index& i) {
    const Expr length = lengths ? (*lengths)({i[0]}) : keys;
    const Expr position = i[2] + (past ? past->extent(2) : lengths ? length - queries : 0);
    Expr visible = less(i[3], length);
    if (left >= 0) visible = visible & less_equal(position - i[3], left);
    if (right >= 0) visible = visible & less_equal(i[3] - position, right);
    return select(visible, ir::number(type, 0), masked_out(type));
  });
  return bias ? *bias + rule : rule;
}

Results attention(const Node& node) {
  const ElementType type = node.input(0).element();
  const Tensor query = widen(as_heads(node, node.input(0), "q_num_heads"));
  const auto with_past = [&](size_t position) {
    const Tensor x = as_heads(node, node.input(position), "kv_num_heads");
    const Tensor* past = node.optional_input(position + 3);
    return past ? concatenate({{*past, x}}, 2) : x;
  };
  const Tensor key = with_past(1);
  const Tensor value = with_past(2);

  const Tensor scores = attention_scores(
      query, key, node.has("scale") ? std::optional(node.real("scale")) : std::nullopt);
  const Tensor capped = soft_cap(scores, node.real("softcap", 0));
  const std::optional<Tensor> bias = attention_bias(node, scores);
  const Tensor biased = bias ? capped + *bias : capped;
  Tensor weights = softmax(biased, {3});
  if (bias) {
    // A query that sees no key gives zeros.
    const Tensor best = unsqueeze(reduce(*bias, {-1}, ir::Combiner::kMax), {-1});
    weights = map(weights, best, [](const Expr& weight, const Expr& peak) {
      return select(equal(peak, masked_out(peak.type())), like(weight, 0), weight);
    });
  }
  const Tensor y = attend(weights, value);

  const Results stages = {scores, capped, biased, weights};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) reject("qk_matmul_output_mode is {}", stage);
  return {cast(type, as_given(node, y)), key, value, cast(type, stages[stage])};
}

Tensor rotary_embedding(const Node& node) {
  const Tensor x = as_heads(node, node.input(0), "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Expr half = floor_div(given > 0 ? given : x.extent(3), 2);
  const auto table = [&](size_t position) {
    const Tensor* ids = node.optional_input(3);
    return broadcast_to(ids ? take(node.input(position), *ids, 0) : node.input(position),
                        {x.extent(0), x.extent(2), half});
  };
  const Tensor cosines = table(1);
  return as_given(node, rotate_pairs(x, cosines, table(2), node.flag("interleaved")));
}

Tensor tensor_scatter(const Node& node) {
  Builder& builder = node.builder();
  const Tensor& cache = node.input(0);
  const int axis = cache.axis(node.integer("axis", -2));
  const Expr& length = cache.extent(axis);
  const Expr& count = node.input(1).extent(axis);
  if (axis == 0) reject("the axis cannot be that of the batch");
  const Tensor part = broadcast_to(node.input(1), with(cache.shape(), axis, count));
  builder.require(less_equal(count, length), "the update {} does not fit {}",
                  {part.shape(), cache.shape()});
  const Shape batch = {cache.extent(0)};
  const Tensor starts =
      node.optional_input(2) ? reshape(node.input(2), batch) : full(builder, batch, 0);
  const bool wraps = node.choice("mode", {"linear", "circular"}) == 1;
  return update(cache, part.shape(), {}, [&](const Index& i, const Index&) {
    const Expr start = as_position(starts({i[0]}));
    return Write{with(i, axis, wraps ? mod(start + i[axis], length) : start + i[axis]), part(i)};
  });
}

constexpr Operator kTransformerOperators[] = {
    {"Attention", 23, attention},
    {"RotaryEmbedding", 23, rotary_embedding},
    {"TensorScatter", 24, tensor_scatter},
};

}  // namespace

std::span<const Operator> transformer_operators() { return kTransformerOperators; }

}  // namespace plait::compiler::onnx
