// The tensor IR. A function is a list of ops in SSA form, and each op defines one tensor.
//
// Nearly all tensor work is the op `compute`: an expression for each element, optionally reduced.
// Reshape, slice, pad and gather are index arithmetic in its loads, so fusion is substitution.
// Matrix products and convolutions are recognised by their structure, however they were spelled.
//
// Control flow is the one op `call`, which the host does. Its conditions and counters are
// dimensions, and `read` makes a dimension of an element. See control.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/element_type.h"
#include "base/mapped_file.h"
#include "compiler/ir/expr.h"
#include "compiler/ir/sharding.h"

namespace plait::ir {

// For the axes of an op, reduced ones included. Kernels need the rest of kMaxVariables.
inline constexpr int kMaxAxes = 24;

// A position in Function::ops.
using ValueId = int;

// Each extent is an i64 for which is_dimension() holds.
using Shape = std::vector<Expr>;

Expr element_count(std::span<const Expr> shape);
// The same at typical dimensions, for estimates. It is from 1 to 1e15: an empty axis counts as 1.
int64_t typical_count(std::span<const Expr> shape);
// The row-major position of an element, and the reverse.
Expr flatten_index(std::span<const Expr> shape, std::span<const Expr> indices);
std::vector<Expr> unflatten_index(std::span<const Expr> shape, const Expr& position);
// A variable for each extent, numbered from `first`.
std::vector<Expr> variables_over(std::span<const Expr> shape, int first = 0);

struct TensorType {
  ElementType element = ElementType::kF32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Expr elements() const { return element_count(shape); }
  Expr bytes() const { return elements() * size_of(element); }
  bool operator==(const TensorType&) const = default;
};

// The dense row-major elements of a constant, at any alignment. Copies share the bytes.
class Data {
 public:
  Data() = default;
  explicit Data(std::vector<std::byte> bytes);
  // `bytes` lie in `file`, which was opened from `path`.
  Data(std::shared_ptr<const MappedFile> file, std::string path, std::span<const std::byte> bytes);

  std::span<const std::byte> bytes() const { return bytes_; }
  // Empty unless the bytes are mapped from a file.
  const std::string& path() const { return path_; }
  int64_t file_offset() const { return bytes_.data() - file_->bytes().data(); }
  // Gives mapped pages back to the system. They can still be read.
  void evict() const;

 private:
  std::shared_ptr<const std::vector<std::byte>> owned_;
  std::shared_ptr<const MappedFile> file_;
  std::string path_;
  std::span<const std::byte> bytes_;
};

enum class OpKind : uint8_t {
  // Defines each extent that is a new symbol. In an exported function, the others are constants.
  kInput,
  // Has a static shape.
  kConstant,
  // A constant whose elements come from a file, when the module is loaded.
  kParameter,
  kCompute,
  kUpdate,
  kSort,
  // Fails the call, before work that could need it, unless a condition on dimensions holds.
  kRequire,
  // Defines a symbol as an integer element, saturated to the symbol's bounds.
  kRead,
  kCall,
  // The next tensor that the call just before it returns. Defines symbols as an input does.
  kResult,
  // Several devices exchange values. See collective.h.
  kCollective,
  // What one of those devices gets.
  kMember,
};

struct Call {
  enum class Form : uint8_t {
    kOnce,
    // Calls `callee` if the op's body is true, and `otherwise` if it is not.
    kBranch,
    // If the op's body is true, calls `callee` until the first dimension that it returns is 0. The
    // other dimensions and the tensors that it returns replace its leading arguments, and are the
    // op's results in the end.
    kLoop,
    // For the rest, `callee` names a global.
    // Its one result is the global. If the op passes extents, and nothing has used the global since
    // the state was reset, that starts as zeros of those extents instead of as it was declared.
    kLoad,
    kStore,  // Its one tensor becomes the global.
    // Lengthens the global's first axis by the op's one dimension. The new elements are
    // unspecified. Room doubles as it runs out, so that this seldom copies.
    kExtend,
  };

  Form form = Form::kOnce;
  std::string callee;
  std::string otherwise;
  std::vector<ValueId> tensors;
};

struct ParameterName {
  std::string scope;  // Tells files apart that use the same names. May be empty.
  std::string name;

  auto operator<=>(const ParameterName&) const = default;
};

// Over no elements, these give 0, 1, and the type's greatest and least value (infinite for floats).
// Devices combine elements in any order, but in the same one each time.
enum class Combiner : uint8_t { kSum, kProduct, kMin, kMax };

ScalarOp scalar_op_of(Combiner combiner);
Expr identity_of(Combiner combiner, ElementType type);

struct Reduction {
  Combiner combiner = Combiner::kSum;
  Shape extents;
  // What is combined. Variables number the op's own axes first, and then `extents`.
  Expr term;
};

// The result starts as the destination. At each point where the condition holds, the op's body then
// replaces the element at `indices`, which are in bounds there. All three may read the result so
// far through current(). A load from the destination sees it unchanged, as any other op does.
struct Update {
  // A load, whose indices mean nothing. So whatever renames loads renames this too.
  Expr whole;
  // Variables number these axes first. No point of them touches an element that another writes.
  Shape parallel;
  // Each parallel point goes through these in row-major order.
  Shape serial;
  Expr condition = boolean(true);
  std::vector<Expr> indices;

  ValueId destination() const { return whole.id(); }
};

// The op's body gives `length` keys for each row, with the last variable counting them. A row of
// the result holds the i64 positions of the first keys in order, at most `length` of them. Equal
// keys keep their order. NaN is the greatest key, and the two zeros are equal.
struct Sort {
  Expr length;
  bool descending = false;
};

struct Collective {
  // base/hal_abi.h has the same order.
  enum class Kind : uint8_t { kAllReduce, kAllGather, kReduceScatter, kAllToAll, kBroadcast };

  Kind kind = Kind::kAllReduce;
  Combiner combiner = Combiner::kSum;
  // One from each member, in their order. A broadcast has only its root's.
  std::vector<ValueId> sources;

  bool reduces() const { return kind == Kind::kAllReduce || kind == Kind::kReduceScatter; }
  // Whether each member gets only some rows of a source, as many as Op::details says.
  bool scatters() const { return kind == Kind::kReduceScatter || kind == Kind::kAllToAll; }
};

struct Member {
  ValueId collective = 0;
  int place = 0;  // Among its members.
};

struct Op {
  OpKind kind = OpKind::kCompute;
  // For people, and for callers if it is an input. Need not be unique, and may be empty.
  std::string name;
  // The names of the nodes or the lines that it came from.
  std::vector<std::string> sources;
  TensorType type;

  // kInput, of a function that is not exported: the caller has no further use for its memory. So
  // the function may write it in place, or return it, without a copy.
  bool consumed = false;
  // kConstant.
  Data data;
  // kParameter.
  ParameterName parameter;

  // kCompute: the element at variables 0 to rank - 1, using accumulator() if there is a reduction.
  // kRequire, and a kCall that branches or loops: the condition. kRead: a load without variables.
  Expr body;
  std::optional<Reduction> reduction;
  // kUpdate and kSort.
  std::optional<Update> update;
  std::optional<Sort> sort;
  // kCollective and kMember.
  std::optional<Collective> collective;
  std::optional<Member> member;
  // Evaluated once: when the module is written, or when it is loaded if that needs a parameter.
  // Such an op has no symbols, and loads only from constants, parameters and others of its kind.
  bool precomputed = false;
  // The logical device that must run it.
  std::optional<int> device;
  // Of an input, a constant, a parameter, or work that has no device.
  std::optional<Sharding> sharding;
  // See dispatch.h.
  std::optional<int> dispatch;

  // kRequire: what to report. Each {} takes the next of `details`, which are dimensions.
  std::string message;
  // For a kCall, the dimensions that it passes. For a kCollective, see Collective::scatters.
  std::vector<Expr> details;

  Call call;
  // The new symbol of a kRead, or one for each dimension that a kCall returns.
  std::vector<Expr> defines;

  bool is_constant() const {
    return kind == OpKind::kConstant || kind == OpKind::kParameter || precomputed;
  }
  bool is_tensor() const {
    return kind != OpKind::kRequire && kind != OpKind::kRead && kind != OpKind::kCall &&
           !collective;
  }
  // Whether it is control flow, for the host.
  bool is_control() const {
    return kind == OpKind::kRead || kind == OpKind::kCall || kind == OpKind::kResult;
  }
  bool is(Call::Form form) const { return kind == OpKind::kCall && call.form == form; }
  bool uses_global() const { return kind == OpKind::kCall && call.form >= Call::Form::kLoad; }
  // Whether it is work for a device.
  bool runs_on_device() const {
    return (kind == OpKind::kCompute && !precomputed) || update || sort || member;
  }
  bool updates(ValueId value) const { return update && update->destination() == value; }
  // Whether `op` occurs in any expression that it holds, extents included.
  bool contains(ScalarOp op) const;

  // The extents of the body's variables.
  Shape points() const;
  // Those of its own axes and then of its reduced ones, as a sharding's cuts count them.
  Shape all_extents() const;

  // The distinct loads of the reduction or the update, and then of the body.
  std::vector<Expr> loads() const;
  std::vector<Expr> loads_from(ValueId value) const;
  // The distinct values that those read, or that it passes to a call or a collective. A member has
  // its collective.
  std::vector<ValueId> operands() const;
  // Calls `visitor` with each expression that it holds, extents included.
  void visit_all(const std::function<void(const Expr&)>& visitor) const;

  // Passes the body, the reduction's term, and all of an update or a sort through `change`.
  void transform(const std::function<Expr(const Expr&)>& change);
  // The same for every expression that it holds, extents included.
  void transform_all(const std::function<Expr(const Expr&)>& change);
  // Passes each distinct load of an expression through `rule`.
  void rewrite_loads(const std::function<Expr(const Expr&)>& rule);
  // Replaces each value that it uses.
  void renumber(const std::function<ValueId(ValueId)>& renamed);
};

struct Output {
  std::string name;
  ValueId value = 0;  // Any tensor, even an input, a constant or one that is output twice.
};

enum class Linkage : uint8_t {
  kExported,  // The application may call it. It takes and returns only tensors.
  kPrivate,
  // Another module or the application supplies it. It takes and returns only tensors, and its ops
  // are its inputs and then a kResult for each output.
  kImported,
};

struct Function {
  std::string name;
  Linkage linkage = Linkage::kExported;
  // The dimensions that a call passes. Each is a new symbol, or else what the call must pass.
  std::vector<Expr> arguments;
  // Operands come before their users. The kInput ops are the arguments, in order.
  std::vector<Op> ops;
  std::vector<Output> outputs;
  std::vector<Expr> returned_dimensions;

  ValueId add(Op op);
  // A load from `value`, with its element type.
  Expr load(ValueId value, std::vector<Expr> indices) const;
  // Whether the simplifier proves that a load needs no guard.
  bool is_in_bounds(const Expr& load) const;

  std::vector<ValueId> inputs() const;
  // In the order in which the arguments, the inputs and then the other ops define them.
  std::vector<Symbol> symbols() const;
  // Whether it has no control flow and returns no dimension. Only such functions get a schedule.
  bool is_straight() const;
  // For each value, the ops that have it as an operand, in order and without repeats.
  std::vector<std::vector<ValueId>> users() const;
  // For each value, whether the function returns it.
  std::vector<bool> returned() const;
  // For each value, whether it is returned or a collective sends it, so that its type must stay.
  std::vector<bool> exposed() const;
  // For each value, whether it is a parameter, or precomputed from one.
  std::vector<bool> from_parameters() const;

  // Ends an edit. Drops the ops that nothing needs, moves operands that were added late to just
  // before their first user, and renumbers the values. A collective keeps all its members.
  void tidy();
  // Keeps the ops of `order`, which is a valid one, and renumbers the values.
  void reorder(std::span<const ValueId> order);
};

// A tensor that a context keeps from call to call. Its extents may change. See effects.h.
struct Global {
  std::string name;
  TensorType type;           // Of its initial value, whose shape is static.
  std::optional<Data> data;  // Or else zeros.
  // A wish, until the pass `shard` meets it and names the pieces.
  std::optional<Sharding> sharding;
  // The globals that hold it instead, one for each of the sharding's devices. One more may follow,
  // which has no elements: its extents are those of the whole, and then 0. Only the application
  // then uses the whole, and the runtime joins and splits it.
  std::vector<std::string> pieces;
};

struct Program {
  std::vector<Function> functions;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<Global> globals;
};

}  // namespace plait::ir
