// The loop form of a kernel, which emitters translate one statement at a time.
//
// Its expressions are the IR's, with these differences. A load has one index, and reads one of the
// kernel's buffers; kAddress is the address of such an element. Variables and locals are assigned
// like those of C. Inside Lanes, whatever depends on its variable, or on a local that has several
// lanes, is a vector. There are no functions that math.h expands. There are no 16-bit floats
// either, except that a CPU may cast a load of f16 to f32.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// Up to this stride, a vector is picked out of whole ones, which is much faster than a gather.
inline constexpr int kLongestShuffledStride = 4;

struct Statement;
using Block = std::vector<Statement>;

// Sets a variable, a local, or the element that a load names.
struct Assign {
  ir::Expr target;
  ir::Expr value;
};

// Combines the lanes of one local into another.
struct CombineLanes {
  ir::Expr target;
  ir::Expr source;
  ir::Combiner combiner;
};

// The operands are ui32, and each holds a group of narrow numbers. Adds their products to a local:
// those of four ui8 and four i8 to an i32, exactly, or those of two bf16 and two bf16 to an f32.
struct AddProducts {
  ir::Expr total;
  ir::Expr left;
  ir::Expr right;
};

// `counter` is a variable or a local, and `end` is exclusive.
struct Loop {
  ir::Expr counter;
  ir::Expr begin;
  ir::Expr end;
  ir::Expr step;
  // Whether to unroll it fully. Its bounds are then constants.
  bool unrolled = false;
  Block body;
  // If given, a CPU's kernel polls whenever the counter steps to a value with none of these bits:
  // it returns if its status word is no longer zero.
  std::optional<int64_t> poll_mask = std::nullopt;
};

// Runs `body` once for `width` consecutive values of a variable, from its present one. If `active`
// is given, it is positive, and only that many lanes have any effect. Lanes do not nest.
struct Lanes {
  ir::Expr variable;
  int width = 1;
  ir::Expr active;
  Block body;
};

// The condition is the same in all lanes.
struct Branch {
  ir::Expr condition;
  Block body;
};

// Exchanges the rows and the columns of a square that lies densely from the element `first`. Its
// side is a power of two.
struct TransposeTile {
  ir::Expr first;
  int side = 1;
};

// Asks for an address in the second-level cache. Any address is safe.
struct Prefetch {
  ir::Expr address;
};

// Runs a routine: a kernel that takes its parameters directly.
struct Call {
  std::string routine;
  std::vector<ir::Expr> arguments;
};

// Reads or writes neighbouring elements at once, from one that is aligned to them all.
struct LoadVector {
  std::vector<ir::Expr> targets;
  ir::Expr element;
};
struct StoreVector {
  ir::Expr element;
  std::vector<ir::Expr> values;
};

// Waits for every thread of the workgroup, and makes their writes to shared memory visible.
struct Barrier {};

// Takes the ui32 `source` from the thread whose number differs in the bit `distance`, which is less
// than the subgroup size. Every thread of the workgroup takes part.
struct Shuffle {
  ir::Expr target;
  ir::Expr source;
  int distance = 1;
};

// After the first three, six are for CPUs and four for GPUs.
struct Statement
    : std::variant<Assign, Loop, Branch, CombineLanes, AddProducts, Lanes, TransposeTile, Prefetch,
                   Call, LoadVector, StoreVector, Barrier, Shuffle> {
  using variant::variant;
};

struct Kernel {
  // Different buffers do not overlap, unless both are only read.
  struct Buffer {
    ElementType type;
    ir::Expr address;          // None if it lies in a GPU workgroup's shared memory,
    int64_t shared_count = 0;  // where it has this many elements.
    bool is_assigned = false;  // By this kernel itself.
    // While this i1 holds, a CPU may store whole, aligned vectors past its caches.
    ir::Expr streams;

    bool is_shared() const { return !address; }
  };
  struct Local {
    ElementType type;
    int lanes = 1;
  };

  // Locals, and symbols, that start with the words of the argument block.
  std::vector<ir::Expr> parameters;
  // The locals that start as base/kernel_abi.h says. A routine has neither.
  ir::Expr workgroup;
  ir::Expr scratch;

  // On a GPU: the threads of a workgroup, and the locals that start as this one's number among
  // them and, if the kernel asks, as the size of a subgroup.
  int threads = 0;
  ir::Expr thread;
  ir::Expr subgroup_size;

  std::vector<Buffer> buffers;
  std::vector<Local> locals;
  Block body;

  bool is_routine() const { return !workgroup; }
  bool is_for_gpu() const { return threads > 0; }
  ir::Expr add_local(ElementType type = ElementType::kI64, int lanes = 1);
};

// Appends the symbols of `expr` that `list` lacks.
void add_symbols(std::vector<ir::Expr>& list, const ir::Expr& expr);

// The kernel as text, with each expression as `show` gives it.
std::string describe(const Kernel& kernel, const std::function<std::string(const ir::Expr&)>& show);

}  // namespace plait::compiler
