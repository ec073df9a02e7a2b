// ONNX Runtime's kinds of attention, and its rotary embedding.
#include "compiler/import/compose/attention.h"

#include "base/error.h"
#include "compiler/import/compose/contractions.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/onnx/microsoft/microsoft.h"

namespace plait::compiler::onnx::microsoft {
namespace {

using namespace compose;

struct Heads {
  Tensor query;
  Tensor key;
  Tensor value;
};

Tensor scores_of(const Node& node, const Tensor& query, const Tensor& key) {
  const double scale = node.real("scale", 0);
  return attention_scores(query, key, scale != 0 ? std::optional(scale) : std::nullopt);
}

// Whether a key is seen, at an index of [batch, heads, queries, keys]. A mask of rank 1 holds where
// each batch's keys end, and perhaps then where they start. Others hold 0 for a key that is hidden.
Tensor keys_seen(const Tensor& mask, const Shape& scores) {
  Builder& builder = mask.builder();
  const Expr& batch = scores[0];
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Tensor is_set = map(mask, [](const Expr& e) { return less(like(e, 0), e); });
    return unsqueeze(is_set, mask.rank() == 2 ? Axes{1, 2} : Axes{1});
  }
  const Expr has_starts = equal(mask.extent(0), 2 * batch);
  builder.require(ir::boolean(mask.rank() == 1) & (equal(mask.extent(0), batch) | has_starts),
                  "the mask {} is not supported for a batch of {}", {mask.shape(), batch});
  const Tensor limits = cast(ElementType::kI64, mask);
  return builder.compute({batch, 1, 1, scores[3]}, [&](const Index& i) {
    const Expr start = if_else(has_starts, limits({mask.extent(0) - batch + i[0]}), 0);
    return less_equal(start, i[3]) & less(i[3], limits({i[0]}));
  });
}

// What Attention and MultiHeadAttention share. The first `past` keys come before every query.
Tensor attend_to_unmasked(const Node& node, const Heads& heads, const Expr& past,
                          const Tensor* mask, const Tensor* bias) {
  Tensor scores = scores_of(node, heads.query, heads.key);
  const Shape shape = scores.shape();
  const ElementType type = scores.element();
  const Expr zero = ir::number(type, 0);
  const Expr penalty = ir::number(type, node.real("mask_filter_value", -10000));
  if (bias) scores = scores + broadcast_to(cast(type, *bias), shape);
  if (mask) {
    const auto penalise = [&](const Expr& seen) { return select(seen, zero, penalty); };
    scores = scores + broadcast_to(map(keys_seen(*mask, shape), penalise), shape);
  }
  if (node.flag("unidirectional")) {
    scores = node.builder().compute(shape, [&](const Index& i) {
      return select(less_equal(i[3], past + i[2]) | equal(shape[2], 1), scores(i),
                    masked_out(type));
    });
  }
  return cast(heads.query.element(), merge_heads(attend(softmax(scores, {3}), heads.value)));
}

Results multi_head_attention(const Node& node) {
  refuse_input(node, 8, "past_sequence_length");
  refuse_input(node, 9, "cache_indirection");
  if (node.input(0).rank() == 5 || node.input(1).rank() == 5) {
    fail(ErrorCode::kUnsupported, "packed queries, keys and values are not supported");
  }
  const Expr& hidden = node.input(0).extent(-1);
  const auto heads_at = [&](size_t position) {
    Tensor x = node.input(position);
    // Such keys and values were projected in an earlier call.
    if (position > 0 && x.rank() == 4) return x;
    if (const Tensor* bias = node.optional_input(3)) {
      const Expr start = hidden * position;
      node.builder().require(
          ir::boolean(bias->rank() == 1) & less_equal(start + x.extent(-1), bias->extent(0)),
          "the bias {} does not fit {}", {bias->shape(), x.shape()});
      x = x + narrow(*bias, 0, start, x.extent(-1));
    }
    return split_heads(x, node.integer("num_heads"));
  };
  Heads heads = {heads_at(0), heads_at(1), heads_at(2)};
  const Tensor* past = node.optional_input(6);
  if (past) {
    heads.key = concatenate({{*past, heads.key}}, 2);
    heads.value = concatenate({{node.input(7), heads.value}}, 2);
  }
  return {attend_to_unmasked(node, heads, past ? past->extent(2) : 0, node.optional_input(4),
                             node.optional_input(5)),
          heads.key, heads.value};
}

// `projected` has queries, keys and values side by side, and `past` has keys and values stacked.
Results attend_to_itself(const Node& node, const Tensor& projected, const Tensor* mask,
                         const Tensor* past, const Tensor* bias) {
  refuse_other_than(node, "do_rotary", 0);
  refuse_other_than(node, "rotary_embedding_dim", 0);
  refuse_other_than(node, "past_present_share_buffer", 0);
  const std::vector<int64_t> given = node.integers("qkv_hidden_sizes");
  if (!given.empty() && given.size() != 3) reject("qkv_hidden_sizes has {} values", given.size());
  const std::vector<Tensor> parts =
      split(projected, -1,
            given.empty() ? Shape(3, floor_div(projected.extent(-1), 3))
                          : Shape(given.begin(), given.end()));
  const auto heads_at = [&](int part) {
    Tensor x = split_heads(parts[part], node.integer("num_heads"));
    if (part == 0 || !past) return x;
    node.builder().require(equal(past->extent(0), 2), "the past {} is not a pair", {past->shape()});
    return concatenate({{squeeze(narrow(*past, 0, part - 1, 1), {0}), x}}, 2);
  };
  const Heads heads = {heads_at(0), heads_at(1), heads_at(2)};
  Results results = {attend_to_unmasked(node, heads, past ? past->extent(3) : 0, mask, bias)};
  if (node.has_output(1))
    results.push_back(concatenate({{unsqueeze(heads.key, {0}), unsqueeze(heads.value, {0})}}, 0));
  return results;
}

Results projecting_attention(const Node& node) {
  refuse_input(node, 6, "past_sequence_length");
  return attend_to_itself(node, plus_optional(matmul(node.input(0), node.input(1)), node, 2),
                          node.optional_input(3), node.optional_input(4), node.optional_input(5));
}

Results quantised_attention(const Node& node) {
  const Tensor projected =
      quantised_product({node.input(0), node.input(3), node.optional_input(6)},
                        {node.input(1), node.input(4), node.optional_input(7)});
  return attend_to_itself(node, cast(node.input(2).element(), plus_optional(projected, node, 2)),
                          node.optional_input(5), node.optional_input(8), nullptr);
}

// By the rows at `positions` of the tables of cosines and sines, which are inputs side by side.
Tensor rotate_at(const Tensor& x, const Tensor& positions, const Node& node, size_t cosines,
                 bool interleaved) {
  return rotate_pairs(x, take(node.input(cosines), positions, 0),
                      take(node.input(cosines + 1), positions, 0), interleaved);
}

Tensor rotary_embedding(const Node& node) {
  refuse_other_than(node, "is_packed_batching", 0);
  if (node.real("scale", 1) != 1) fail(ErrorCode::kUnsupported, "attribute \"scale\" must be 1");
  const Tensor& x = node.input(0);
  const Expr rotated = 2 * node.input(2).extent(-1);
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  node.builder().require(ir::boolean(stated == 0) | equal(rotated, stated),
                         "rotary_embedding_dim is {}, but the tables are {}",
                         {stated, node.input(2).shape()});
  const int64_t count = node.integer("num_heads", 0);
  const Tensor heads =
      x.rank() == 4 ? x : split_heads(x, count > 0 ? count : floor_div(x.extent(-1), rotated));

  // A single position is that of the first token.
  Tensor positions = node.input(1);
  if (positions.rank() < 2) {
    positions = node.builder().compute({heads.extent(2)}, [&](const Index& i) {
      return cast(ElementType::kI64, positions.item()) + i[0];
    });
  }
  const Tensor y = rotate_at(heads, positions, node, 2, node.flag("interleaved"));
  return x.rank() == 4 ? y : merge_heads(y);
}

// Each batch has a length of its own, within a cache that is as long as the longest, or longer.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Node& node)
      : node_(node),
        builder_(node.builder()),
        batch_(node.input(0).extent(0)),
        queries_(node.input(0).extent(1)),
        total_(max(node.dimension(6), 0)),
        past_(node.optional_input(3) ? node.input(3).extent(2) : 0),
        is_first_prompt_(equal(queries_, total_)),
        lengths_(checked_lengths()) {}

  Results results() const {
    refuse_unsupported();
    Heads heads = new_heads();
    const bool interleaved = node_.flag("rotary_interleaved");
    if (node_.flag("do_rotary")) {
      const Tensor at = positions();
      heads.query = rotate_at(heads.query, at, node_, 7, interleaved);
      heads.key = rotate_at(heads.key, at, node_, 7, interleaved);
    }
    const Tensor key = present(node_.optional_input(3), heads.key);
    const Tensor value = present(node_.optional_input(3) ? &node_.input(4) : nullptr, heads.value);
    const Tensor scores =
        masked(soft_cap(scores_of(node_, heads.query, key), node_.real("softcap", 0)));
    const Tensor y = less_sink(attend(softmax(scores, {3}), value), scores);
    return {cast(heads.query.element(), merge_heads(y)), key, value};
  }

 private:
  void refuse_unsupported() const {
    for (const std::string_view name :
         {"sliding_window_cache", "qk_output", "kv_cache_bit_width"}) {
      refuse_other_than(node_, name, 0);
    }
    for (const std::string_view name : {"k_quant_type", "v_quant_type"})
      node_.choice(name, {"NONE"});
    constexpr std::string_view kLastInputs[] = {"k_scale", "v_scale", "q_norm_weight",
                                                "k_norm_weight", "query_seqlens"};
    for (size_t n = 0; n < std::size(kLastInputs); ++n) refuse_input(node_, 12 + n, kLastInputs[n]);
  }

  // The first prompt may be padded on the right. Later tokens follow those that the past holds.
  Tensor checked_lengths() const {
    builder_.require(less_equal(queries_, total_), "total_sequence_length is {}, for {} new tokens",
                     {total_, queries_});
    return map(reshape(node_.input(5), {batch_}), [&](const Expr& last) {
      const Expr length = cast(ElementType::kI64, last) + 1;
      const Expr fits = less_equal(1, length) & less_equal(length, max(total_, past_)) &
                        (is_first_prompt_ | is_within(length - queries_, past_ + 1));
      return builder_.checked(fits, length, "seqlens_k does not fit the new tokens and the past");
    });
  }

  // Where a batch's new tokens go.
  Expr start_of(const Expr& batch) const {
    return select(is_first_prompt_, 0, lengths_({batch}) - queries_);
  }

  Heads new_heads() const {
    const Expr all = node_.integer("num_heads");
    const Expr shared = node_.integer("kv_num_heads");
    if (node_.optional_input(1)) {
      return {split_heads(node_.input(0), all), split_heads(node_.input(1), shared),
              split_heads(node_.input(2), shared)};
    }
    const std::vector<Tensor> parts =
        split(split_heads(node_.input(0), all + 2 * shared), 1, {all, shared, shared});
    return {parts[0], parts[1], parts[2]};
  }

  Tensor positions() const {
    const Shape shape = {batch_, queries_};
    if (!node_.optional_input(9)) {
      return builder_.compute(shape, [&](const Index& i) { return start_of(i[0]) + i[1]; });
    }
    // In the first prompt, the tokens of every batch count on from the first position.
    const Tensor given = cast(ElementType::kI64, broadcast_to(node_.input(9), shape));
    return builder_.compute(shape, [&](const Index& i) {
      return select(is_first_prompt_, given({0, 0}) + i[1], given(i));
    });
  }

  // The past up to each batch's start, then the new tokens, and then zeros.
  Tensor present(const Tensor* past, const Tensor& news) const {
    const Tensor added = broadcast_to(news, {batch_, news.extent(1), queries_, news.extent(3)});
    const Expr zero = ir::number(added.element(), 0);
    const Shape old_shape = with(added.shape(), 2, past_);
    const Tensor old = past ? broadcast_to(*past, old_shape) : full(builder_, old_shape, zero);
    return builder_.compute(with(added.shape(), 2, max(total_, past_)), [&](const Index& i) {
      const Expr offset = i[2] - start_of(i[0]);
      return if_else(is_within(offset, queries_), added(with(i, 2, offset)),
                     if_else(less(offset, 0) & less(i[2], past_), old(i), zero));
    });
  }

  Tensor masked(Tensor scores) const {
    const ElementType type = scores.element();
    if (const Tensor* bias = node_.optional_input(10)) {
      const Margins unused_cache = {0, scores.extent(3) - bias->extent(-1)};
      scores = scores + broadcast_to(pad(cast(type, *bias), {{unused_cache}}, ir::number(type, 0)),
                                     scores.shape());
    }
    const bool is_causal = node_.flag("causal", true);
    const int64_t window = node_.integer("local_window_size", -1);
    if (window == 0 || (window > 0 && !is_causal))
      reject("local_window_size is {}, and causal is {:d}", window, is_causal);
    return builder_.compute(scores.shape(), [&](const Index& i) {
      // Padding looks from the last token, so that it too sees a key.
      const Expr last = lengths_({i[0]}) - 1;
      const Expr position = is_causal ? min(start_of(i[0]) + i[2], last) : last;
      Expr seen = less_equal(i[3], position);
      if (window > 0) seen = seen & less(position - i[3], window);
      return select(seen, scores(i), masked_out(type));
    });
  }

  // A sink is one more score in the softmax, whose value is zero.
  Tensor less_sink(const Tensor& y, const Tensor& scores) const {
    const bool is_smooth = node_.integer("smooth_softmax", 0) == 1;
    const Tensor* sinks = node_.optional_input(11);
    if (!is_smooth && !sinks) return y;
    Tensor lead = unsqueeze(log_sum_exp(scores, {3}), {3});
    if (sinks) lead = lead - align_with(cast(lead.element(), *sinks), lead, 1);
    return y * map(lead, sigmoid);
  }

  const Node& node_;
  Builder& builder_;
  Expr batch_;
  Expr queries_;
  Expr total_;
  Expr past_;
  Expr is_first_prompt_;
  Tensor lengths_;
};

constexpr Operator kAttentionOperators[] = {
    {"Attention", 1, projecting_attention},
    {"QAttention", 1, quantised_attention},
    {"MultiHeadAttention", 1, multi_head_attention},
    {"GroupQueryAttention", 1, [](const Node& n) { return GroupQueryAttention(n).results(); }},
    {"RotaryEmbedding", 1, rotary_embedding},
};

}  // namespace

std::span<const Operator> attention_operators() { return kAttentionOperators; }

}  // namespace plait::compiler::onnx::microsoft
