#include "compiler/import/compose/packed_product.h"

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/quantisation.h"
#include "compiler/import/compose/views.h"

namespace plait::compiler::compose {
namespace {

constexpr int kWordBits = 32;
constexpr int kHalfWordBits = 16;
// Two vectors of words on the widest CPUs, and one for each thread of a warp.
constexpr int64_t kPanelColumns = 32;

// Some columns of the matrix, in panels of equal width.
struct Panels {
  Expr first;
  Expr count;
  Expr width;

  // [panel, position, column in the panel], so that a product reads it once from end to end. For
  // constant weights, the module holds only this arrangement.
  Tensor arrange(const Tensor& rows) const {
    return swap_axes(reshape(narrow(rows, 0, first, count * width), {count, width, rows.extent(1)}),
                     1, 2);
  }
};

Tensor words_of(const Tensor& bytes) {
  constexpr int kBytes = kWordBits / 8;
  return bytes.builder().compute(
      {bytes.extent(0), floor_div(bytes.extent(1), kBytes)}, [&](const Index& i) {
        Expr word;
        for (int n = kBytes - 1; n >= 0; --n) {
          const Expr byte = cast(ElementType::kU32, bytes({i[0], i[1] * kBytes + n}));
          word = word ? shift_left(word, like(word, 8)) | byte : byte;
        }
        return word;
      });
}

// The step that starts at `bit` of a word, less `zero`. Under the exponent of 2^(23 - bit) the
// step's bits count in ones, which saves shifting and converting it. A whole `zero` is exact beside
// that power, so the two are subtracted at once.
Expr centred_step(Expr word, int bit, int width, const Expr& zero, bool is_whole) {
  if (bit >= kHalfWordBits) word = shift_right(word, like(word, kHalfWordBits));
  bit %= kHalfWordBits;
  const Expr power = like(zero, 1 << (23 - bit));
  const Expr raised = bitcast(
      zero.type(), (word & like(word, ((1 << width) - 1) << bit)) | bitcast(word.type(), power));
  return is_whole ? raised - (power + zero) : raised - power - zero;
}

// Each term of the sum covers the steps of one word, so their places in it are constants.
Tensor product_with_panels(const Tensor& x, const PackedMatrix& matrix, const Panels& panels) {
  const ElementType real = x.element();
  const int per_word = kWordBits / matrix.width;
  const int64_t words_in_block = matrix.block / per_word;
  const Tensor words = panels.arrange(words_of(matrix.steps));
  const Tensor scales = panels.arrange(cast(real, matrix.scales));
  std::optional<Tensor> zeros;
  if (matrix.zero_points) zeros = panels.arrange(widen(*matrix.zero_points));
  const bool has_whole_zeros = !zeros || !is_float(zeros->element());

  const int last = x.rank() - 1;
  const auto term = [&](const Index& i, const Index& k) {
    const auto read = [&](const Tensor& arranged, const Expr& position) {
      return arranged({floor_div(i[last], panels.width), position, mod(i[last], panels.width)});
    };
    Expr zero = ir::number(real, 1 << (matrix.width - 1));
    if (zeros) {
      const auto zero_at = [&](const Expr& position) { return read(*zeros, position); };
      zero = cast(real, has_whole_zeros ? packed_bits(zero_at, k[0], matrix.width) : zero_at(k[0]));
    }
    const Expr position = k[0] * words_in_block + k[1];
    const Expr word = read(words, position);
    Expr total;
    for (int n = 0; n < per_word; ++n) {
      const Expr weight = centred_step(word, n * matrix.width, matrix.width, zero, has_whole_zeros);
      const Expr factor = x(with(i, last, position * per_word + n));
      total = total ? ir::apply(ir::ScalarOp::kFma, {factor, weight, total}) : factor * weight;
    }
    return total * read(scales, k[0]);
  };
  return x.builder().reduce(with(x.shape(), last, panels.count * panels.width), ir::Combiner::kSum,
                            {scales.extent(1), words_in_block}, term);
}

}  // namespace

Tensor packed_product(const Tensor& x, const PackedMatrix& matrix) {
  const Margins rest_of_block = {0, matrix.scales.extent(1) * matrix.block - x.extent(-1)};
  Tensor padded = cast(ElementType::kF32, x);
  if (rest_of_block.after != 0)
    padded = pad(padded, {{rest_of_block}}, ir::number(padded.element(), 0));

  const Expr& columns = matrix.scales.extent(0);
  const Expr rest = mod(columns, kPanelColumns);
  std::vector<Tensor> parts;
  for (const Panels& panels : {Panels{0, floor_div(columns, kPanelColumns), kPanelColumns},
                               Panels{columns - rest, 1, rest}}) {
    if (panels.count * panels.width != 0)
      parts.push_back(product_with_panels(padded, matrix, panels));
  }
  return parts.size() == 1 ? parts.front() : concatenate(parts, -1);
}

}  // namespace plait::compiler::compose
