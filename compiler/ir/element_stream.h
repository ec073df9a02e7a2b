// Evaluates an expression at every point of a box, in row-major order, a tile at a time.
//
// Within a tile, a subexpression is computed only along the axes that it depends on, and is kept
// for as long as those stay the same. So index arithmetic costs little per element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/expr.h"

namespace plait::ir {

struct TensorView {
  std::span<const int64_t> shape;
  const std::byte* elements = nullptr;
};

// Where the leaves of an expression get their values.
struct Leaves {
  std::function<int64_t(const Symbol&)> symbol;
  // What it returns must outlive the stream.
  std::function<TensorView(int value)> tensor;
  // Fills in the accumulators of the next elements. Called once for each tile, if it is set.
  std::function<void(std::span<Scalar>)> accumulators;
  // What to report if a load from `value` is out of bounds.
  std::function<std::string(int value)> out_of_bounds;
};

class ElementStream {
 public:
  // Variable N runs below `extents[N]`.
  ElementStream(const Expr& expr, std::vector<int64_t> extents, Leaves leaves);

  // The next elements, valid until the next call, or none at the end. Throws kFailedCheck if one
  // of them depends on a kFail or on a load out of bounds.
  std::span<const Scalar> next();

 private:
  enum class Action : uint8_t {
    kLiteral,
    kCount,       // The variable `number`.
    kAccumulate,  // Filled by next().
    kFail,
    kSpread,  // Repeats its operand along further axes.
    kOffset,  // operand 0 + operand 1 * stride; negative if it is not below the extent `number`.
    kLoad,
    kChoose,  // kIf.
    kApply,
  };

  // Both sides of a kIf may be evaluated. So a failure is not thrown at once: it marks its
  // element, and spreads to the elements that depend on that one.
  using Fault = uint32_t;  // 0, or one more than the step that failed.

  struct Step {
    Action action = Action::kApply;
    Expr expr;
    // A bit for each axis that it varies along. Except in a kSpread, operands have the same layout.
    uint64_t axes = 0;
    std::vector<int> operands;
    int64_t number = 0;
    int64_t stride = 0;
    const std::byte* elements = nullptr;
    // kSpread: for each element, that of the operand.
    const std::vector<uint16_t>* sources = nullptr;

    std::vector<Scalar> values;
    // Empty if there are none.
    std::vector<Fault> faults;
    int64_t evaluated_at = -1;
  };

  void choose_tile(size_t nodes);
  int compile(const Expr& expr, const ExprMap<int>& compiled);
  int compile_load(const Expr& load, std::span<const int> indices);
  int add(Step step);
  int spread(int step, uint64_t axes);
  std::vector<uint16_t> sources_of(uint64_t from, uint64_t to) const;

  uint64_t within_tile(uint64_t axes) const { return axes >> split_ << split_; }
  int64_t tile_size(uint64_t axes, int64_t rows) const;
  bool advance();

  const Step& evaluate(int index);
  void run(Step& step, Fault fault);
  void choose(Step& step);
  static void inherit_faults(Step& step, const Step& operand);

  Leaves leaves_;
  std::vector<int64_t> extents_;
  // A tile is one position on the axes before `split_`, up to `tile_rows_` on it, and all the rest.
  int split_ = 0;
  int64_t tile_rows_ = 1;

  std::vector<Step> steps_;
  int root_ = 0;
  int accumulator_ = -1;
  std::map<std::pair<int, uint64_t>, int> spreads_;
  std::map<std::pair<uint64_t, uint64_t>, std::vector<uint16_t>> sources_;

  bool finished_ = false;
  int64_t tile_ = -1;
  int64_t rows_ = 0;
  // For each axis up to `split_`: where the tile starts, and the tile at which that last changed.
  std::vector<int64_t> origin_;
  std::vector<int64_t> changed_at_;
};

// It must fit an i64, unless an extent is 0.
int64_t product_of(std::span<const int64_t> extents);

// Writes `values` one after another.
void store_elements(ElementType type, std::span<const Scalar> values, std::byte* address);

}  // namespace plait::ir
