// Builds a module in memory, for the compiler and the assembler.
//
//   ModuleBuilder module;
//   const Import allocate = module.import("hal.allocate", "ii:r");
//   FunctionBuilder& f = module.export_function("main", "i:r");
//   const Int bytes = f.compute(Opcode::kMulChecked, {f.argument(0), 4});
//   f.check(f.compute(Opcode::kLess, {0, bytes}), "{} bytes is too few", {bytes});
//   const Reference buffer = f.call(allocate, {0, bytes})[0];
//   f.return_values({buffer});
//   write_module(std::move(module).finish(), "out.plait");
//
// Registers are unlimited, start as zero or null, and may be written more than once. Wherever one
// is read, a constant may stand instead, and costs no instruction. A reference register holds its
// object until it is overwritten or the function returns. Operands that do not fit throw.
#pragma once

#include <concepts>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "vm/function_type.h"
#include "vm/module_writer.h"
#include "vm/opcodes.h"

namespace plait::vm {

struct Register {
  Kind kind = Kind::Integer;
  int32_t index = -1;  // Negative until a FunctionBuilder has given it a value.
};

// A register whose kind is known to the C++ type system. The conversion is checked.
template <Kind kKind>
struct TypedRegister : Register {
  TypedRegister() : Register{kKind} {}
  TypedRegister(Register other) : Register(other) { PLAIT_ASSERT(kind == kKind); }
};
using Int = TypedRegister<Kind::Integer>;
using Float = TypedRegister<Kind::Float>;
using Reference = TypedRegister<Kind::Reference>;

// A position in one of a module's tables, or among a function's labels.
enum class Label : int32_t {};
enum class Function : int32_t {};
enum class Import : int32_t {};
enum class Global : int32_t {};
enum class String : int32_t {};
enum class Segment : int32_t {};

// Anything that an instruction can name. Integers, doubles, nullptr, strings and segments are the
// constants.
struct Operand : std::variant<Register, int64_t, double, std::nullptr_t, String, Segment, Label,
                              Function, Import, Global> {
  using variant::variant;
  // By reference like the inherited constructor, or GCC could not choose between them.
  template <typename T>
    requires std::integral<std::remove_cvref_t<T>>
  Operand(T&& value) : variant(static_cast<int64_t>(value)) {}

  // The kind of a register or a constant.
  std::optional<Kind> kind() const;
};
using Operands = std::vector<Operand>;

class ModuleBuilder;

class FunctionBuilder {
 public:
  // For ModuleBuilder alone.
  FunctionBuilder(ModuleBuilder& module, Function id, schema::FunctionT& function);

  Function id() const { return id_; }
  const FunctionType& type() const { return type_; }
  Register argument(size_t position) const;
  Register new_register(Kind kind);

  // Appends an instruction that has one result, and gives that a new register.
  Register compute(Opcode opcode, const Operands& operands);
  void move(Register target, Operand source);
  // Moves what `build` gives. If the last instruction that it appends computes that, it writes the
  // target instead, so its own register may not be read later. `build` places no label.
  void assign(Register target, const std::function<Operand()>& build);
  // Lets go of the object before the function returns.
  void drop(Reference reference) { move(reference, nullptr); }

  Register load(Global global);
  void store(Global global, Operand value);

  // Arguments and results are in the order of the callee's type.
  std::vector<Register> call(Import callee, Operands arguments);
  std::vector<Register> call(Function callee, Operands arguments);
  void return_values(const Operands& values) { emit(Opcode::kReturn, {}, values); }

  // Fails the invocation with kFailedCheck. Each {} in the message takes the next integer.
  void fail(std::string_view message, Operands integers = {});
  // The same, if `condition` is 0.
  void check(Operand condition, std::string_view message, Operands integers = {});

  Label new_label();
  // Makes the label stand for the next instruction. Each label that is used is placed once.
  void place(Label label);
  void jump(Label target) { emit(Opcode::kJump, {}, {target}); }
  void jump_if(Operand condition, Label target) {
    emit(Opcode::kJumpNotEqual, {}, {condition, 0, target});
  }
  void jump_unless(Operand condition, Label target) {
    emit(Opcode::kJumpEqual, {}, {condition, 0, target});
  }

  // Appends any instruction. Results and operands are in the order of the opcode's layout, with
  // lists spread out.
  void emit(Opcode opcode, const std::vector<Register>& results, const Operands& operands);

  // The first opcode with this mnemonic whose layout takes these results and operands.
  static std::optional<Opcode> select_opcode(std::string_view mnemonic,
                                             const std::vector<Register>& results,
                                             const Operands& operands);

 private:
  friend class ModuleBuilder;

  struct Jump {
    int32_t instruction;
    int32_t field;
  };

  void check_types(Opcode opcode, const std::vector<Register>& results,
                   const Operands& operands) const;
  std::vector<Register> call(Opcode opcode, Operand callee, Operands arguments);
  int32_t encode(const Operand& operand);
  void encode_list(std::span<const Operand> values);
  void resolve_labels();

  ModuleBuilder& module_;
  Function id_;
  schema::FunctionT& function_;
  FunctionType type_;
  std::vector<int32_t> argument_registers_;
  std::map<std::pair<schema::ConstantType, int64_t>, int32_t> constants_;
  std::vector<int32_t> labels_;  // Where each was placed, or -1.
  std::vector<Jump> jumps_;
  size_t last_instruction_ = 0;
};

class ModuleBuilder {
 public:
  ModuleBuilder();
  ModuleBuilder(const ModuleBuilder&) = delete;
  ModuleBuilder& operator=(const ModuleBuilder&) = delete;

  // Functions and imports share one set of names. Several functions may be under way at once, and
  // each builder lives as long as this one. Types are as FunctionType reads them.
  FunctionBuilder& function(std::string_view name, std::string_view type);
  FunctionBuilder& export_function(std::string_view name, std::string_view type);
  // The function, of type ":", that runs once in each instance before any other.
  FunctionBuilder& initializer(std::string_view name);

  // Both give the same answer when asked again.
  Import import(std::string_view name, std::string_view type);
  String string(std::string_view text);

  // The names of globals and segments are for people, and get a suffix if they are taken. A global
  // starts as zero or null. Unless it is mutable, only initialization may store to it.
  Global global(std::string_view name, Kind kind, bool is_mutable = false);
  // `source` runs when the module is written. The result, cast to an integer, is the segment's
  // index.
  Segment segment(std::string_view name, uint64_t size, SegmentSource source);
  Segment segment(std::string_view name, std::vector<std::byte> bytes);

  schema::ProgramT& program() { return *image_.contents.program; }

  // Throws if the module would not pass the verifier.
  ModuleImage finish() &&;

 private:
  friend class FunctionBuilder;

  // A set of names, each with the last suffix that was tried on it.
  using Names = std::unordered_map<std::string, int>;

  const FunctionType& type_of(const Operand& callee) const;

  ModuleImage image_;
  std::deque<FunctionBuilder> functions_;
  std::vector<FunctionType> import_types_;
  std::unordered_map<std::string, Operand> callees_;
  std::unordered_map<std::string, String> strings_;
  Names global_names_;
  Names segment_names_;
};

}  // namespace plait::vm
