#include "vm/builder.h"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "base/text.h"
#include "vm/verifier.h"

namespace plait::vm {
namespace {

using schema::ConstantType;

template <typename T>
bool holds(const Operand& operand) {
  return std::holds_alternative<T>(operand);
}

bool fits_field(char field, const Operand& operand) {
  switch (field) {
    case 'l': return holds<Label>(operand);
    case 'c': return holds<Function>(operand);
    case 'm': return holds<Import>(operand);
    case 'g': return holds<Global>(operand);
    case 's': return holds<String>(operand);
    case 'v': return operand.kind().has_value();
    default: return operand.kind() == kind_of_letter(field);
  }
}

bool fits_layout(std::string_view layout, std::span<const Register> results,
                 std::span<const Operand> operands) {
  for (const char field : layout) {
    if (field == 'V') {
      results = {};
    } else if (is_written(field)) {
      if (results.empty() || !fits_field(field, results[0])) return false;
      results = results.subspan(1);
    } else if (field == 'v') {
      while (!operands.empty() && fits_field(field, operands[0])) operands = operands.subspan(1);
    } else {
      if (operands.empty() || !fits_field(field, operands[0])) return false;
      operands = operands.subspan(1);
    }
  }
  return results.empty() && operands.empty();
}

std::vector<Kind> kinds_of(std::span<const Operand> values) {
  std::vector<Kind> kinds;
  for (const Operand& value : values) kinds.push_back(*value.kind());
  return kinds;
}

Opcode by_kind(Kind kind, Opcode integer, Opcode real, Opcode reference) {
  return std::array{integer, real, reference}[static_cast<int>(kind)];
}

// Appends a default entry to one of the module's tables.
template <typename Id, typename Entry>
std::pair<Id, Entry&> append(std::vector<std::unique_ptr<Entry>>& table, std::string name) {
  Entry& entry = *table.emplace_back(std::make_unique<Entry>());
  entry.name = std::move(name);
  return {static_cast<Id>(table.size() - 1), entry};
}

std::string claim_name(std::unordered_map<std::string, int>& names, std::string_view wanted) {
  std::string name(wanted);
  while (!names.emplace(name, 0).second) {
    name = fmt::format("{}.{}", wanted, ++names[std::string(wanted)]);
  }
  return name;
}

}  // namespace

std::optional<Kind> Operand::kind() const {
  if (const auto* value = std::get_if<Register>(this)) return value->kind;
  if (holds<int64_t>(*this)) return Kind::Integer;
  if (holds<double>(*this)) return Kind::Float;
  if (holds<std::nullptr_t>(*this) || holds<String>(*this) || holds<Segment>(*this)) {
    return Kind::Reference;
  }
  return std::nullopt;
}

FunctionBuilder::FunctionBuilder(ModuleBuilder& module, Function id, schema::FunctionT& function)
    : module_(module),
      id_(id),
      function_(function),
      type_(FunctionType::parse(function.type)),
      argument_registers_(grouped_positions(type_.arguments)) {
  function_.registers = type_.arguments;
  std::ranges::sort(function_.registers);
}

Register FunctionBuilder::argument(size_t position) const {
  PLAIT_ASSERT(position < type_.arguments.size());
  return {type_.arguments[position], argument_registers_[position]};
}

Register FunctionBuilder::new_register(Kind kind) {
  function_.registers.push_back(kind);
  return {kind, static_cast<int32_t>(function_.registers.size() - 1)};
}

Register FunctionBuilder::compute(Opcode opcode, const Operands& operands) {
  const char field = info_of(opcode).layout[0];
  PLAIT_ASSERT(is_written(field) && !is_list(field));
  const Register result = new_register(*kind_of_letter(field));
  emit(opcode, {result}, operands);
  return result;
}

void FunctionBuilder::move(Register target, Operand source) {
  emit(by_kind(target.kind, Opcode::kMove, Opcode::kMoveFloat, Opcode::kMoveRef), {target},
       {source});
}

void FunctionBuilder::assign(Register target, const std::function<Operand()>& build) {
  const auto old_registers = std::ssize(function_.registers);
  const Operand source = build();
  const auto* result = std::get_if<Register>(&source);
  if (result != nullptr && result->index >= old_registers && result->kind == target.kind) {
    int32_t* last = &function_.code.at(last_instruction_);
    const char field = info_of(static_cast<Opcode>(last[0])).layout[0];
    if (is_written(field) && !is_list(field) && last[1] == result->index) {
      last[1] = target.index;
      return;
    }
  }
  move(target, source);
}

Register FunctionBuilder::load(Global global) {
  const Kind kind = module_.image_.contents.globals.at(static_cast<size_t>(global))->kind;
  return compute(by_kind(kind, Opcode::kLoad, Opcode::kLoadFloat, Opcode::kLoadRef), {global});
}

void FunctionBuilder::store(Global global, Operand value) {
  const Kind kind = module_.image_.contents.globals.at(static_cast<size_t>(global))->kind;
  emit(by_kind(kind, Opcode::kStore, Opcode::kStoreFloat, Opcode::kStoreRef), {}, {global, value});
}

std::vector<Register> FunctionBuilder::call(Import callee, Operands arguments) {
  return call(Opcode::kCallImport, callee, std::move(arguments));
}

std::vector<Register> FunctionBuilder::call(Function callee, Operands arguments) {
  return call(Opcode::kCall, callee, std::move(arguments));
}

std::vector<Register> FunctionBuilder::call(Opcode opcode, Operand callee, Operands arguments) {
  std::vector<Register> results;
  for (const Kind kind : module_.type_of(callee).results) results.push_back(new_register(kind));
  arguments.insert(arguments.begin(), callee);
  emit(opcode, results, arguments);
  return results;
}

void FunctionBuilder::fail(std::string_view message, Operands integers) {
  integers.insert(integers.begin(), module_.string(message));
  emit(Opcode::kFail, {}, integers);
}

void FunctionBuilder::check(Operand condition, std::string_view message, Operands integers) {
  integers.insert(integers.begin(), {condition, module_.string(message)});
  emit(Opcode::kCheck, {}, integers);
}

Label FunctionBuilder::new_label() {
  labels_.push_back(-1);
  return static_cast<Label>(labels_.size() - 1);
}

void FunctionBuilder::place(Label label) {
  int32_t& position = labels_.at(static_cast<size_t>(label));
  if (position >= 0) reject("the label is placed twice");
  position = static_cast<int32_t>(function_.code.size());
}

std::optional<Opcode> FunctionBuilder::select_opcode(std::string_view mnemonic,
                                                     const std::vector<Register>& results,
                                                     const Operands& operands) {
  for (const OpcodeInfo& info : kOpcodes) {
    if (info.mnemonic == mnemonic && fits_layout(info.layout, results, operands)) {
      return static_cast<Opcode>(&info - kOpcodes);
    }
  }
  return std::nullopt;
}

// The verifier sees values only once they are grouped by kind, so their order is checked here.
void FunctionBuilder::check_types(Opcode opcode, const std::vector<Register>& results,
                                  const Operands& operands) const {
  const auto& [mnemonic, layout] = info_of(opcode);
  if (!fits_layout(layout, results, operands)) {
    reject("the operands of {} do not fit its layout, \"{}\"", mnemonic, layout);
  }
  if (opcode == Opcode::kReturn && kinds_of(operands) != type_.results) {
    reject("returns \"{}\" from a function of type \"{}\"",
           FunctionType{{}, kinds_of(operands)}.to_string(), function_.type);
  }
  if (opcode != Opcode::kCall && opcode != Opcode::kCallImport) return;
  const FunctionType& expected = module_.type_of(operands[0]);
  FunctionType given = {kinds_of(std::span(operands).subspan(1))};
  for (const Register result : results) given.results.push_back(result.kind);
  const auto rest = std::ranges::mismatch(expected.arguments, given.arguments);
  if (rest.in1 != expected.arguments.end() || given.results != expected.results ||
      (rest.in2 != given.arguments.end() && !expected.variadic)) {
    reject("calls a function of type \"{}\" as \"{}\"", expected.to_string(), given.to_string());
  }
}

void FunctionBuilder::emit(Opcode opcode, const std::vector<Register>& results,
                           const Operands& operands) {
  check_types(opcode, results, operands);
  std::vector<int32_t>& code = function_.code;
  const auto start = static_cast<int32_t>(code.size());
  last_instruction_ = code.size();
  code.push_back(static_cast<int32_t>(opcode));
  auto result = results.begin();
  auto operand = operands.begin();
  for (const char field : info_of(opcode).layout) {
    if (field == 'l') jumps_.push_back({start, static_cast<int32_t>(code.size())});
    if (field == 'V') {
      encode_list(Operands(results.begin(), results.end()));
    } else if (field == 'v') {
      encode_list({operand, operands.end()});
    } else if (field == 's') {
      code.push_back(static_cast<int32_t>(std::get<String>(*operand++)));
    } else {
      code.push_back(encode(is_written(field) ? Operand(*result++) : *operand++));
    }
  }
}

int32_t FunctionBuilder::encode(const Operand& operand) {
  const auto constant = [&](ConstantType type, int64_t bits) {
    const auto [entry, added] = constants_.try_emplace({type, bits}, constants_.size());
    if (added) function_.constants.emplace_back(bits, type);
    return ~entry->second;
  };
  return std::visit(
      [&]<typename T>(const T& value) -> int32_t {
        if constexpr (std::is_same_v<T, Register>) {
          PLAIT_ASSERT(value.index >= 0);
          return value.index;
        } else if constexpr (std::is_same_v<T, int64_t>) {
          return constant(ConstantType::Integer, value);
        } else if constexpr (std::is_same_v<T, double>) {
          return constant(ConstantType::Float, std::bit_cast<int64_t>(value));
        } else if constexpr (std::is_same_v<T, std::nullptr_t>) {
          return constant(ConstantType::Null, 0);
        } else if constexpr (std::is_same_v<T, String>) {
          return constant(ConstantType::String, static_cast<int64_t>(value));
        } else if constexpr (std::is_same_v<T, Segment>) {
          return constant(ConstantType::Segment, static_cast<int64_t>(value));
        } else {
          return static_cast<int32_t>(value);
        }
      },
      static_cast<const Operand::variant&>(operand));
}

void FunctionBuilder::encode_list(std::span<const Operand> values) {
  const std::vector<Kind> kinds = kinds_of(values);
  const std::vector<int32_t> positions = grouped_positions(kinds);
  std::vector<int32_t>& code = function_.code;
  for (const int32_t count : KindCounts::of(kinds).counts) code.push_back(count);
  const size_t first = code.size();
  code.resize(first + values.size());
  for (size_t i = 0; i < values.size(); ++i) code[first + positions[i]] = encode(values[i]);
}

void FunctionBuilder::resolve_labels() {
  for (const auto [instruction, field] : jumps_) {
    int32_t& word = function_.code[field];
    const int32_t target = labels_.at(word);
    if (target < 0) reject("function {}: a label is never placed", quote(function_.name));
    word = target - instruction;
  }
}

ModuleBuilder::ModuleBuilder() { image_.contents.program = std::make_unique<schema::ProgramT>(); }

FunctionBuilder& ModuleBuilder::function(std::string_view name, std::string_view type) {
  if (callees_.contains(std::string(name))) reject("{} is defined twice", quote(name));
  auto [id, function] = append<Function>(image_.contents.functions, std::string(name));
  function.type = type;
  callees_.emplace(name, id);
  return functions_.emplace_back(*this, id, function);
}

FunctionBuilder& ModuleBuilder::export_function(std::string_view name, std::string_view type) {
  FunctionBuilder& builder = function(name, type);
  builder.function_.exported = true;
  return builder;
}

FunctionBuilder& ModuleBuilder::initializer(std::string_view name) {
  if (image_.contents.initializer >= 0) reject("a module has only one initializer");
  FunctionBuilder& builder = function(name, ":");
  image_.contents.initializer = static_cast<int32_t>(builder.id());
  return builder;
}

Import ModuleBuilder::import(std::string_view name, std::string_view type) {
  if (const auto known = callees_.find(std::string(name)); known != callees_.end()) {
    if (!holds<Import>(known->second) || type_of(known->second).to_string() != type) {
      reject("{} is defined twice", quote(name));
    }
    return std::get<Import>(known->second);
  }
  import_types_.push_back(FunctionType::parse(type));
  auto [id, import] = append<Import>(image_.contents.imports, std::string(name));
  import.type = type;
  callees_.emplace(name, id);
  return id;
}

String ModuleBuilder::string(std::string_view text) {
  const auto [entry, added] = strings_.emplace(text, static_cast<String>(strings_.size()));
  if (added) image_.contents.strings.emplace_back(text);
  return entry->second;
}

Global ModuleBuilder::global(std::string_view name, Kind kind, bool is_mutable) {
  auto [id, global] = append<Global>(image_.contents.globals, claim_name(global_names_, name));
  global.kind = kind;
  global.is_mutable = is_mutable;
  return id;
}

Segment ModuleBuilder::segment(std::string_view name, uint64_t size, SegmentSource source) {
  auto [id, segment] = append<Segment>(image_.contents.segments, claim_name(segment_names_, name));
  segment.size = size;
  image_.sources.push_back(std::move(source));
  return id;
}

Segment ModuleBuilder::segment(std::string_view name, std::vector<std::byte> bytes) {
  const uint64_t size = bytes.size();
  return segment(name, size, [bytes = std::move(bytes)](const ByteSink& sink) { sink(bytes); });
}

const FunctionType& ModuleBuilder::type_of(const Operand& callee) const {
  if (const auto* import = std::get_if<Import>(&callee)) {
    return import_types_.at(static_cast<size_t>(*import));
  }
  return functions_.at(static_cast<size_t>(std::get<Function>(callee))).type();
}

ModuleImage ModuleBuilder::finish() && {
  for (FunctionBuilder& function : functions_) function.resolve_labels();
  verify(image_.contents);
  return std::move(image_);
}

}  // namespace plait::vm
