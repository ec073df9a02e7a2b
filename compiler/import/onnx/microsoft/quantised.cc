// Operators on quantised activations, and on weights that are quantised by blocks.
#include <bit>

#include "base/error.h"
#include "compiler/import/compose/contractions.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/packed_product.h"
#include "compiler/import/compose/quantisation.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/onnx/microsoft/microsoft.h"
#include "compiler/import/onnx/operators/recurrent.h"
#include "compiler/import/onnx/operators/window_attributes.h"

namespace plait::compiler::onnx::microsoft {
namespace {

using namespace compose;

// The QLinear operators take each operand as three inputs: steps, scale and zero point.
Tensor real_input(const Node& node, size_t position) {
  return dequantised(node.input(position), node, position + 1, position + 2);
}

// By the input at `scale` and the zero point after it, without which the steps are like input 0.
Tensor requantised(const Tensor& real, const Node& node, size_t scale) {
  const Tensor* zero = node.optional_input(scale + 1);
  return round_to_steps(
      real / cast(real.element(), reshape(node.input(scale), {})),
      zero ? reshape(*zero, {}) : full(node.builder(), {}, ir::number(node.input(0).element(), 0)));
}

Tensor qlinear_leaky_relu(const Node& node) {
  const auto leak = [&](const Expr& x) {
    return leaky_relu(x, like(x, node.real("alpha", 0.01F)));
  };
  return requantised(map(real_input(node, 0), leak), node, 3);
}

Tensor qlinear_softmax(const Node& node) {
  const Tensor x = real_input(node, 0);
  const bool flattens = node.integer("opset") < 13;
  const int axis = x.axis(node.integer("axis", flattens ? 1 : -1));
  return requantised(softmax(x, axes_between(axis, flattens ? x.rank() : axis + 1)), node, 3);
}

Tensor qlinear_where(const Node& node) {
  return requantised(where(node.input(0), real_input(node, 1), real_input(node, 4)), node, 7);
}

Tensor qlinear_concat(const Node& node) {
  std::vector<Tensor> parts = {real_input(node, 2)};
  while (node.optional_input(2 + 3 * parts.size()))
    parts.push_back(real_input(node, 2 + 3 * parts.size()));
  return requantised(concatenate(parts, node.integer("axis")), node, 0);
}

// `pool` sees the channels on axis 1.
Tensor qlinear_pool(const Node& node, const std::function<Tensor(const Tensor&)>& pool) {
  const Tensor x = real_input(node, 0);
  if (!node.flag("channels_last")) return requantised(pool(x), node, 3);
  Axes there = axes_between(0, x.axis(-1));
  there.insert(there.begin() + x.axis(1), x.axis(-1));
  Axes back = axes_between(1, x.rank());
  back.front() = 0;
  back.push_back(1);
  return requantised(transpose(pool(transpose(x, there)), back), node, 3);
}

Tensor qlinear_average_pool(const Node& node) {
  return qlinear_pool(node, [&](const Tensor& x) {
    return average_pool(x, pool_window(node), node.flag("count_include_pad"));
  });
}

Tensor qlinear_global_average_pool(const Node& node) {
  return qlinear_pool(node, [](const Tensor& x) {
    const Axes axes = axes_between(x.axis(2), x.rank());
    return unsqueeze(mean(x, axes), axes);
  });
}

Tensor quantised_gemm(const Node& node) {
  const auto operand = [&](size_t position, std::string_view transposed) {
    const Tensor& x = node.input(position);
    return QuantisedOperand{node.flag(transposed) ? swap_axes(x, -2, -1) : x,
                            node.input(position + 1), node.optional_input(position + 2)};
  };
  const Tensor y =
      quantised_product(operand(0, "transA"), operand(3, "transB"), node.optional_input(6)) *
      node.real("alpha", 1);
  return node.optional_input(7) ? requantised(y, node, 7) : y;
}

Tensor dynamic_quantize_matmul(const Node& node) {
  const auto [steps, scale, zero_point] = quantise_dynamically(node.input(0));
  return plus_optional(quantised_product({steps, scale, &zero_point},
                                         {node.input(1), node.input(2), node.optional_input(3)}),
                       node, 4);
}

// The scales and zero points of W and R come after the LSTM's own inputs.
Results dynamic_quantize_lstm(const Node& node) {
  node.integer("hidden_size");  // Required, since R is transposed and would suggest another.
  return long_short_term_memory(node, [&](const Tensor& rows, size_t weights, int direction) {
    const auto part = [&](size_t position) {
      const Tensor& all = node.input(position);
      node.builder().require(less(direction, all.extent(0)), "{} lacks a direction", {all.shape()});
      return squeeze(narrow(all, 0, direction, 1), {0});
    };
    const auto [steps, scale, zero_point] = quantise_dynamically(rows);
    const Tensor weight_zero = part(7 + 2 * weights);
    return quantised_product({steps, scale, &zero_point},
                             {part(weights), part(6 + 2 * weights), &weight_zero});
  });
}

Tensor matmul_integer_to_float(const Node& node) {
  const Tensor y = quantised_product({node.input(0), node.input(2), node.optional_input(4)},
                                     {node.input(1), node.input(3), node.optional_input(5)});
  return cast(node.input(2).element(), plus_optional(y, node, 6));
}

int step_width(const Node& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) {
    fail(ErrorCode::kUnsupported, "attribute \"bits\" is {}; only 2, 4 and 8 are supported", bits);
  }
  return static_cast<int>(bits);
}

int64_t checked_block(int64_t block) {
  if (block < 16 || block > INT32_MAX || !std::has_single_bit(static_cast<uint64_t>(block))) {
    reject("block_size is {}, not a power of two from 16 up", block);
  }
  return block;
}

Tensor matmul_n_bits(const Node& node) {
  refuse_other_than(node, "weight_prepacked", 0);
  refuse_input(node, 4, "g_idx");
  node.allow("accuracy_level");  // A minimum, which f32 always meets.
  const Tensor& x = node.input(0);
  const int width = step_width(node);
  const int64_t block = checked_block(node.integer("block_size"));
  const int64_t columns = node.integer("N");
  if (columns < 1) reject("N is {}", columns);
  node.builder().require(equal(x.extent(-1), node.integer("K")), "K is {}, but A is {}",
                         {node.integer("K"), x.shape()});
  if (node.input(1).element() != ElementType::kU8)
    reject("B is {}, not ui8", name_of(node.input(1).element()));

  const Expr blocks = ir::ceil_div(node.integer("K"), block);
  PackedMatrix matrix = {width, block,
                         reshape(node.input(1), {columns, blocks * (block * width / 8)}),
                         reshape(node.input(2), {columns, blocks})};
  if (const Tensor* zero = node.optional_input(3)) {
    matrix.zero_points =
        reshape(*zero, {columns, is_float(zero->element()) ? blocks : ceil_div(blocks * width, 8)});
  }
  return cast(x.element(), plus_optional(packed_product(x, matrix), node, 5));
}

// What each of bitsandbytes' 4-bit codes stands for, in its formats FP4 and NF4.
constexpr float kCodeValues[2][16] = {
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5, 1.0F / 6, 0.25, 0, -1.0F / 192, -2.0F / 3, -1,
     -1.0F / 3, -0.5, -1.0F / 6, -0.25},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

Tensor matmul_bnb4(const Node& node) {
  refuse_other_than(node, "training_mode", 0);
  Builder& builder = node.builder();
  const int64_t format = node.integer("quant_type");
  if (format != 0 && format != 1) reject("quant_type is {}", format);
  const auto bytes = std::as_bytes(std::span(kCodeValues[format]));
  const Tensor values =
      builder.constant({ElementType::kF32, {16}}, ir::Data({bytes.begin(), bytes.end()}));

  const Shape shape = {node.integer("N"), node.integer("K")};
  const int64_t block = checked_block(node.integer("block_size"));
  const Tensor codes = reshape(node.input(1), {ceil_div(ir::element_count(shape), 2)});
  const Tensor scales = reshape(widen(node.input(2)), {ceil_div(ir::element_count(shape), block)});
  const Tensor weights = builder.compute(shape, [&](const Index& i) {
    const Expr position = ir::flatten_index(shape, i);
    // The first code of a byte is its high half.
    const Expr byte = cast(ElementType::kI64, codes({floor_div(position, 2)}));
    const Expr code = mod(select(equal(mod(position, 2), 0), floor_div(byte, 16), byte), 16);
    return values({code}) * scales({floor_div(position, block)});
  });
  const Tensor& x = node.input(0);
  return cast(x.element(),
              matmul(widen(x), node.flag("transB", true) ? swap_axes(weights, 0, 1) : weights));
}

// One op reads only the rows that are asked for, so the table is never expanded.
Tensor gather_block_quantised(const Node& node) {
  const Tensor& table = node.input(0);
  const Tensor& indices = node.input(1);
  const int gathered = table.axis(node.integer("gather_axis", 0));
  const int blocked = table.axis(node.integer("quantize_axis", 1));
  const int last = table.rank() - 1;
  const bool is_packed = table.element() == ElementType::kU8;
  const int width = step_width(node);
  const int per_element = is_packed ? 8 / width : 1;
  const Shape shape = with(table.shape(), last, table.extent(last) * per_element);

  const int64_t stated = node.integer("block_size", 128);
  const Expr block = stated == 0 ? max(shape[blocked], 1) : checked_block(stated);
  const Shape blocks = with(shape, blocked, ceil_div(shape[blocked], block));
  const Tensor scales = broadcast_to(node.input(2), blocks);
  std::optional<Tensor> zeros;
  if (const Tensor* given = node.optional_input(3)) {
    check_same_element(table, *given);
    zeros = reshape(*given, with(blocks, last, ceil_div(blocks[last], per_element)));
  }

  const auto step_at = [&](const Tensor& steps, const Index& i) {
    const auto byte_at = [&](const Expr& position) { return steps(with(i, last, position)); };
    return cast(ElementType::kF32, is_packed ? packed_bits(byte_at, i[last], width) : steps(i));
  };
  const Shape result = join(before(shape, gathered), indices.shape(), from(shape, gathered + 1));
  return node.builder().compute(result, [&](const Index& i) {
    const Exprs own = from(i, gathered).first(indices.rank());
    const Expr row =
        wrap_negative(cast(ElementType::kI64, indices({own.begin(), own.end()})), shape[gathered]);
    const Index at = join(before(i, gathered), {{row}}, from(i, gathered + indices.rank()));
    const Index in_blocks = with(at, blocked, floor_div(at[blocked], block));
    const Expr step = step_at(table, at);
    const Expr zero =
        zeros ? step_at(*zeros, in_blocks) : like(step, is_packed ? 1 << (width - 1) : 0);
    const Expr value = (step - zero) * cast(step.type(), scales(in_blocks));
    // The operator defines a row that is out of range as zeros.
    return cast(scales.element(), if_else(is_within(row, shape[gathered]), value, like(value, 0)));
  });
}

constexpr Operator kQuantisedOperators[] = {
    {"QuantizeLinear", 1, [](const Node& n) { return as_standard(n, "QuantizeLinear"); }},
    {"DequantizeLinear", 1, [](const Node& n) { return as_standard(n, "DequantizeLinear"); }},
    {"QLinearAdd", 1,
     [](const Node& n) { return requantised(real_input(n, 0) + real_input(n, 3), n, 6); }},
    {"QLinearMul", 1,
     [](const Node& n) { return requantised(real_input(n, 0) * real_input(n, 3), n, 6); }},
    {"QLinearSigmoid", 1,
     [](const Node& n) { return requantised(map(real_input(n, 0), sigmoid), n, 3); }},
    {"QLinearLeakyRelu", 1, qlinear_leaky_relu},
    {"QLinearSoftmax", 1, qlinear_softmax},
    {"QLinearWhere", 1, qlinear_where},
    {"QLinearConcat", 1, qlinear_concat},
    {"QLinearAveragePool", 1, qlinear_average_pool},
    {"QLinearGlobalAveragePool", 1, qlinear_global_average_pool},
    {"QGemm", 1, quantised_gemm},
    {"DynamicQuantizeLSTM", 1, dynamic_quantize_lstm},
    {"DynamicQuantizeMatMul", 1, dynamic_quantize_matmul},
    {"MatMulIntegerToFloat", 1, matmul_integer_to_float},
    {"MatMulNBits", 1, matmul_n_bits},
    {"MatMulBnb4", 1, matmul_bnb4},
    {"GatherBlockQuantized", 1, gather_block_quantised},
};

}  // namespace

std::span<const Operator> quantised_operators() { return kQuantisedOperators; }

}  // namespace plait::compiler::onnx::microsoft
