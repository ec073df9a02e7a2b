// Attention as a recurrence on one matrix for each head, token by token.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/control.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

class LinearAttention {
 public:
  explicit LinearAttention(const Node& node)
      : node_(node),
        builder_(node.builder()),
        queries_(by_head(0, "q_num_heads")),
        keys_(by_head(1, "kv_num_heads")),
        values_(by_head(2, has_value_heads() ? "v_num_heads" : "kv_num_heads")),
        decays_(gate(4, {"gated", "gated_delta"}, values_.extent(2) * keys_.extent(3))),
        rates_(gate(5, {"delta", "gated_delta"}, 1)),
        heads_(has_value_heads() ? values_.extent(2) : queries_.extent(2)) {
    const Expr heads_fit =
        equal(mod(heads_, keys_.extent(2)), 0) &
        (equal(queries_.extent(2), keys_.extent(2)) | ir::boolean(!has_value_heads()));
    builder_.require(heads_fit & equal(queries_.extent(3), keys_.extent(3)),
                     "queries {}, keys {} and values {} do not fit each other",
                     {queries_.shape(), keys_.shape(), values_.shape()});
  }

  Results results() const {
    const Expr& batch = queries_.extent(0);
    const Expr& tokens = queries_.extent(1);
    const Expr zero = ir::number(keys_.element(), 0);
    const Shape state = {batch, values_.extent(2), keys_.extent(3), values_.extent(3)};
    const Tensor* past = node_.optional_input(3);
    const ElementType stored = (past ? *past : node_.input(0)).element();
    Values all = {.tensors = {past ? broadcast_to(cast(zero.type(), *past), state)
                                   : full(builder_, state, zero),
                              full(builder_, {batch, tokens, heads_, values_.extent(3)}, zero)}};
    if (node_.has_output(2)) {
      all.tensors.push_back(
          full(builder_, join({{batch, tokens}}, from(state, 1)), ir::number(stored, 0)));
    }
    if (tokens != 0) {
      all = repeat(builder_, tokens, all, [&](const Expr& token, Values now) {
        now.tensors[0] = absorb(now.tensors[0], token);
        now.tensors[1] = record(now.tensors[1], recall(now.tensors[0], token), token);
        if (node_.has_output(2)) now.tensors[2] = record(now.tensors[2], now.tensors[0], token);
        return now;
      });
    }
    const Tensor y = reshape(all.tensors[1], {batch, tokens, heads_ * values_.extent(3)});
    all.tensors[1] = cast(stored, all.tensors[0]);
    all.tensors[0] = cast(node_.input(0).element(), y);
    return all.tensors;
  }

 private:
  bool has_value_heads() const { return node_.integer("v_num_heads", 0) != 0; }

  // [batch, token, any], in the working type.
  Tensor sequence(size_t position) const {
    const Tensor& x = node_.input(position);
    const Tensor& query = node_.input(0);
    check_same_element(query, x);
    builder_.require(equal(x.rank(), 3) & equal(x.extent(0), query.extent(0)) &
                         equal(x.extent(1), query.extent(1)),
                     "expected [batch, tokens, features] like {}, got {}",
                     {query.shape(), x.shape()});
    return widen(x);
  }

  // [batch, token, head, feature].
  Tensor by_head(size_t position, std::string_view attribute) const {
    const int64_t heads = node_.integer(attribute);
    if (heads < 1) reject("{} must be positive, not {}", attribute, heads);
    const Tensor x = sequence(position);
    return reshape(x, {x.extent(0), x.extent(1), heads, floor_div(x.extent(2), heads)});
  }

  // An input that `rules` take. It has an element for each head, or else `other_width` of them.
  std::optional<Tensor> gate(size_t position, std::initializer_list<std::string_view> rules,
                             const Expr& other_width) const {
    const std::string_view rule =
        node_.has("update_rule") ? node_.string("update_rule") : "gated_delta";
    node_.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    if (std::ranges::count(rules, rule) == 0) {
      if (node_.optional_input(position))
        reject("the rule {} takes no input {}", quote(rule), position);
      return std::nullopt;
    }
    Tensor x = sequence(position);
    builder_.require(equal(x.extent(2), values_.extent(2)) | equal(x.extent(2), other_width),
                     "expected a last extent of {} or {}, got {}",
                     {values_.extent(2), other_width, x.shape()});
    return x;
  }

  // Adjacent heads among `heads` share one of `x`, whose head axis is `axis`.
  static Expr shared_head(const Tensor& x, int axis, const Expr& head, const Expr& heads) {
    return floor_div(head, floor_div(heads, x.extent(axis)));
  }

  Tensor absorb(const Tensor& state, const Expr& token) const {
    const Expr& heads = state.extent(1);
    const Expr& depth = state.extent(2);
    const auto key = [&](const Index& i, const Expr& feature) {
      return keys_({i[0], token, shared_head(keys_, 2, i[1], heads), feature});
    };
    Tensor kept = state;
    if (decays_) {
      const Tensor factors = builder_.compute({state.extent(0), heads, depth}, [&](const Index& i) {
        const Expr column = select(equal(decays_->extent(2), heads), i[1], i[1] * depth + i[2]);
        return exp((*decays_)({i[0], token, column}));
      });
      kept = state * unsqueeze(factors, {3});
    }
    Tensor news = squeeze(narrow(values_, 1, token, 1), {1});
    if (rates_) {
      const Tensor known = builder_.reduce(news.shape(), ir::Combiner::kSum, {depth},
                                           [&](const Index& i, const Index& k) {
                                             return key(i, k[0]) * kept({i[0], i[1], k[0], i[2]});
                                           });
      news = (news - known) * swap_axes(narrow(*rates_, 1, token, 1), 1, 2);
    }
    return builder_.compute(state.shape(), [&](const Index& i) {
      return kept(i) + key(i, i[2]) * news({i[0], i[1], i[3]});
    });
  }

  Tensor recall(const Tensor& state, const Expr& token) const {
    const auto term = [&](const Index& i, const Index& k) {
      return queries_({i[0], token, shared_head(queries_, 2, i[1], heads_), k[0]}) *
             state({i[0], shared_head(state, 1, i[1], heads_), k[0], i[2]});
    };
    const auto scaled = [&](const Expr& total) {
      const double scale = node_.real("scale", 0);
      return scale == 0 ? total / sqrt(cast(total.type(), state.extent(2)))
                        : total * like(total, scale);
    };
    return builder_.reduce({state.extent(0), heads_, state.extent(3)}, ir::Combiner::kSum,
                           {state.extent(2)}, term, scaled);
  }

  static Tensor record(const Tensor& history, const Tensor& entry, const Expr& token) {
    return update_slice(history, unsqueeze(cast(history.element(), entry), {1}),
                        with(Shape(history.rank(), 0), 1, token));
  }

  const Node& node_;
  Builder& builder_;
  Tensor queries_;
  Tensor keys_;
  Tensor values_;
  std::optional<Tensor> decays_;
  std::optional<Tensor> rates_;
  // Of the output.
  Expr heads_;
};

constexpr Operator kLinearAttentionOperators[] = {
    {"LinearAttention", 27, [](const Node& n) { return LinearAttention(n).results(); }},
};

}  // namespace

std::span<const Operator> linear_attention_operators() { return kLinearAttentionOperators; }

}  // namespace plait::compiler::onnx
