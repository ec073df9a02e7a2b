#include "compiler/codegen/cpu/lower_sort.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// The first entries so far, in scratch memory, with the last of them on top.
class EntryHeap {
 public:
  EntryHeap(KernelBuilder& builder, const Expr& size)
      : builder_(builder),
        size_(size),
        keys_(builder.scratch(ElementType::kI64, size)),
        positions_(builder.scratch(ElementType::kI64, size)) {
    for (int bit = 1; bit < 63 && size.interval().max >> bit > 0; ++bit) {
      depth_ = depth_ + select(less_equal(int64_t{1} << bit, size), 1, 0);
    }
  }

  SortEntry at(const Expr& slot) const {
    return {builder_.element(keys_, slot), builder_.element(positions_, slot)};
  }

  void set(const Expr& slot, const SortEntry& entry) {
    builder_.assign(at(slot).key, entry.key);
    builder_.assign(at(slot).position, entry.position);
  }

  // A loop cannot end early, so once the hole stops sinking, the remaining trips change nothing.
  void replace_top(const SortEntry& entry) {
    const Expr hole = builder_.local();
    builder_.assign(hole, 0);
    builder_.loop(builder_.local(), {0, depth_}, 1, [&] {
      const Expr left = builder_.hold(2 * hole + 1);
      builder_.branch(less(left, size_), [&] {
        const Expr right = builder_.hold(min(left + 1, size_ - 1));
        const Expr child = builder_.hold(select(at(left).precedes(at(right)), right, left));
        builder_.branch(entry.precedes(at(child)), [&] {
          set(hole, at(child));
          builder_.assign(hole, child);
        });
      });
    });
    set(hole, entry);
  }

 private:
  KernelBuilder& builder_;
  Expr size_;
  int keys_;
  int positions_;
  Expr depth_ = 0;
};

// Entries that come after all real ones fill the heap at first, and ones that come before all
// empty it.
void sort_one_row(KernelBuilder& builder, const SortRows& rows, EntryHeap& heap) {
  const Expr step = builder.local();
  builder.loop(step, {0, rows.count()}, 1, [&] { heap.set(step, {INT64_MAX, INT64_MAX}); });
  builder.loop(step, {0, rows.length()}, 1, [&] {
    const SortEntry entry = {builder.hold(rows.key_at(step)), step};
    builder.branch(entry.precedes(heap.at(0)), [&] { heap.replace_top(entry); });
  });
  builder.loop(step, {0, rows.count()}, 1, [&] {
    builder.assign(rows.result_at(rows.count() - 1 - step), heap.at(0).position);
    heap.replace_top({INT64_MIN, -1});
  });
}

}  // namespace

void lower_sort(KernelBuilder& builder, const SortRows& rows, std::span<const Range> ranges) {
  EntryHeap heap(builder, rows.count());
  builder.branch(less(0, rows.count()), [&] {
    builder.loops(rows.axes(), ranges, [&] { sort_one_row(builder, rows, heap); });
  });
}

}  // namespace plait::compiler
