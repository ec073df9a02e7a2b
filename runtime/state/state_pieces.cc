#include "runtime/state/state_pieces.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/hal_abi.h"
#include "base/text.h"

namespace plait::runtime {
namespace {

constexpr int64_t kMostShare = 1 << 16;
constexpr size_t kMostPieces = 4096;

size_t grid_size(const schema::VariableT& global) {
  size_t size = 1;
  for (const auto& cut : global.cuts) size = std::min(size * cut->shares.size(), kMostPieces + 1);
  return size;
}

std::vector<size_t> grid_coordinates(const schema::VariableT& global, size_t piece) {
  std::vector<size_t> coordinates(global.cuts.size());
  for (size_t index = coordinates.size(); index-- > 0; piece /= global.cuts[index]->shares.size())
    coordinates[index] = piece % global.cuts[index]->shares.size();
  return coordinates;
}

// Where a piece starts along a cut, as the compiler has it.
int64_t piece_start(const schema::CutT& cut, size_t piece, int64_t extent) {
  const int64_t total = std::reduce(cut.shares.begin(), cut.shares.end());
  const int64_t before = std::reduce(cut.shares.data(), cut.shares.data() + piece);
  if (before == total) return extent;
  const int64_t steps = extent / cut.granule;
  return (steps / total * before + steps % total * before / total) * cut.granule;
}

// The part of the whole that a piece holds.
struct PieceBox {
  PieceBox(const schema::VariableT& global, size_t piece, std::span<const int64_t> whole)
      : corner(whole.size()), shape(whole.begin(), whole.end()) {
    const std::vector<size_t> coordinates = grid_coordinates(global, piece);
    for (size_t index = 0; index < coordinates.size(); ++index) {
      const schema::CutT& cut = *global.cuts[index];
      if (cut.axis < 0) continue;
      corner[cut.axis] = piece_start(cut, coordinates[index], whole[cut.axis]);
      shape[cut.axis] =
          piece_start(cut, coordinates[index] + 1, whole[cut.axis]) - corner[cut.axis];
    }
  }

  // Calls `copy` for each run of bytes, with where it is in the whole and in the piece.
  void for_each_run(const Tensor& whole, const Tensor& piece,
                    const std::function<void(std::byte*, std::byte*, int64_t)>& copy) const {
    if (piece.bytes() == 0) return;
    size_t outer = shape.size();  // The axes before the last that is cut.
    int64_t run = size_of(whole.element_type());
    int64_t step = run;
    int64_t start = 0;
    while (outer > 0 && run == step) {
      --outer;
      start = corner[outer] * step;
      run *= shape[outer];
      step *= whole.shape()[outer];
    }
    for (int64_t row = 0; row * run < piece.bytes(); ++row) {
      int64_t offset = start;
      int64_t rest = row;
      int64_t stride = step;
      for (size_t axis = outer; axis-- > 0; rest /= shape[axis], stride *= whole.shape()[axis])
        offset += (corner[axis] + rest % shape[axis]) * stride;
      copy(whole.buffer()->host_data() + whole.offset() + offset,
           piece.buffer()->host_data() + piece.offset() + row * run, run);
    }
  }

  std::vector<int64_t> corner;
  std::vector<int64_t> shape;
};

Ref<Tensor> new_host_tensor(const Binding& binding, ElementType type,
                            std::span<const int64_t> shape) {
  return make_ref<Tensor>(nullptr, binding.allocate(kHostDevice, byte_size(type, shape)), 0, type,
                          shape);
}

bool has_valid_cuts(const schema::VariableT& global) {
  std::vector<bool> is_cut(global.shape.size());
  for (const auto& cut : global.cuts) {
    if (cut->shares.empty() || cut->granule < 1 || cut->axis >= std::ssize(is_cut)) return false;
    const auto [least, most] = std::ranges::minmax(cut->shares);
    if (least < 0 || most == 0 || most > kMostShare) return false;
    if (cut->axis < 0) continue;
    if (is_cut[cut->axis]) return false;
    is_cut[cut->axis] = true;
  }
  const size_t size = grid_size(global);
  return size <= kMostPieces && (global.pieces.size() == size || global.pieces.size() == size + 1);
}

}  // namespace

std::vector<bool> find_pieces(const schema::ProgramT& program) {
  std::vector<bool> is_piece(program.state.size());
  for (const auto& global : program.state) {
    if (global->pieces.empty()) continue;
    if (!has_valid_cuts(*global)) reject("the global {} has no valid grid", quote(global->name));
    for (size_t number = 0; number < global->pieces.size(); ++number) {
      const uint32_t index = global->pieces[number];
      const schema::VariableT* piece =
          index < is_piece.size() ? program.state[index].get() : nullptr;
      const bool gives_extents = number == grid_size(*global);
      const auto type =
          gives_extents ? static_cast<uint8_t>(ElementType::kBool) : global->element_type;
      if (piece == nullptr || is_piece[index] || !piece->pieces.empty() ||
          piece->element_type != type ||
          piece->shape.size() != global->shape.size() + (gives_extents ? 1 : 0)) {
        reject("piece {} of the global {} does not fit it", number, quote(global->name));
      }
      is_piece[index] = true;
    }
  }
  return is_piece;
}

Ref<Tensor> join_pieces(const schema::VariableT& global, const Binding& binding,
                        const std::function<Ref<Tensor>(size_t)>& read) {
  // Of several copies, only the first is read.
  std::vector<Ref<Tensor>> pieces(grid_size(global));
  std::vector<int64_t> shape;
  for (size_t number = 0; number < pieces.size(); ++number) {
    const std::vector<size_t> coordinates = grid_coordinates(global, number);
    std::vector<int> later_along;
    for (size_t index = 0; index < coordinates.size(); ++index) {
      if (coordinates[index] > 0) later_along.push_back(global.cuts[index]->axis);
    }
    if (std::ranges::any_of(later_along, [](int axis) { return axis < 0; })) continue;
    pieces[number] = read(global.pieces[number]);
    const std::span<const int64_t> own = pieces[number]->shape();
    if (number == 0) shape.assign(own.begin(), own.end());
    if (later_along.size() != 1) continue;
    int64_t& extent = shape[later_along[0]];
    if (__builtin_add_overflow(extent, own[later_along[0]], &extent))
      reject("global {}: its size overflows", quote(global.name));
  }

  Ref<Tensor> whole = new_host_tensor(binding, pieces[0]->element_type(), shape);
  for (size_t number = 0; number < pieces.size(); ++number) {
    if (!pieces[number]) continue;
    const PieceBox box(global, number, shape);
    if (!std::ranges::equal(box.shape, pieces[number]->shape())) {
      fail(ErrorCode::kDataLoss, "global {}: piece {} is {}, which is not its share of {}",
           quote(global.name), number, format_type(whole->element_type(), pieces[number]->shape()),
           format_type(whole->element_type(), shape));
    }
    box.for_each_run(*whole, *pieces[number], [](std::byte* all, std::byte* part, int64_t bytes) {
      std::copy_n(part, bytes, all);
    });
  }
  return whole;
}

std::vector<Ref<Tensor>> split_into_pieces(const schema::VariableT& global, const Binding& binding,
                                           const Tensor& whole) {
  std::vector<Ref<Tensor>> pieces;
  for (size_t number = 0; number < grid_size(global); ++number) {
    const PieceBox box(global, number, whole.shape());
    pieces.push_back(new_host_tensor(binding, whole.element_type(), box.shape));
    box.for_each_run(whole, *pieces.back(), [](std::byte* all, std::byte* part, int64_t bytes) {
      std::copy_n(all, bytes, part);
    });
  }
  if (pieces.size() < global.pieces.size()) {
    std::vector extents(whole.shape().begin(), whole.shape().end());
    extents.push_back(0);
    pieces.push_back(new_host_tensor(binding, ElementType::kBool, extents));
  }
  return pieces;
}

}  // namespace plait::runtime
