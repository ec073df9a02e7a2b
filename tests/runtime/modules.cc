#include "tests/runtime/modules.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/element_type.h"
#include "base/error.h"
#include "base/hal_abi.h"
#include "base/kernel_abi.h"
#include "base/mapped_file.h"
#include "vm/assembler.h"

namespace plait::client {
namespace {

void describe_vector(schema::TensorInfoT& tensor, std::string name, int symbol) {
  tensor.name = std::move(name);
  tensor.element_type = static_cast<uint8_t>(ElementType::kI64);
  schema::DimensionT& length = append(tensor.shape);
  length.extent = -1;
  length.symbol = symbol;
}

void describe_function(const schema::FunctionT& function, schema::SignatureT& signature) {
  signature.name = function.name;
  schema::SymbolT& length = append(signature.symbols);
  length.name = "n";
  length.max = 1000;
  length.typical = 3;
  for (size_t i = 1; i < function.type.find(':'); ++i) {
    describe_vector(append(signature.inputs), {"xyz"[i - 1]}, 0);
  }
  describe_vector(append(signature.outputs), "result", -1);
}

// Element type 7 is i64.
constexpr std::string_view kExample = R"(
global $add_left r
global $add_right r
global $identify r

function @record_add(i.device) -> r {
  r.code = call @hal.executable.load, i.device, 0
  r.commands = call @hal.commands.create, i.device
  call @hal.commands.dispatch, r.commands, r.code, "adding", 0, -1, 0,  0, -2,  1, -3,  2, 0
  call @hal.commands.finish, r.commands
  return r.commands
}

initializer @setup() {
  r.commands = call @record_add, 0
  store $add_left, r.commands
  r.commands = call @record_add, 1
  store $add_right, r.commands
  r.code = call @hal.executable.load, 0, 0
  r.commands = call @hal.commands.create, 0
  call @hal.commands.dispatch, r.commands, r.code, "identifying", 1, 1, 0,  0, 0
  call @hal.commands.finish, r.commands
  store $identify, r.commands
  return
}

function @bring(i.device, r.wait, r.tensor, i.bytes) -> rir {
  r.buffer, i.offset = call @hal.tensor.buffer, r.tensor
  r0, i0, r1 = call @hal.transfer, i.device, -1, r.wait, r.buffer, i.offset, null, 0, i.bytes
  return r0, i0, r1
}

function @add_on(i.device, r.commands, r.wait, r.a, r.b) -> rr {
  i.n = call @hal.tensor.dim, r.a, 0
  i.bytes = mul.checked i.n, 8
  r.a, i.a, r.has_a = call @bring, i.device, r.wait, r.a, i.bytes
  r.b, i.b, r.has_b = call @bring, i.device, r.wait, r.b, i.bytes
  r.wait = call @hal.join, r.has_a, r.has_b
  r.sum = call @hal.allocate, i.device, i.bytes
  r.done = call @hal.execute, i.device, -1, r.wait, r.commands, r.a, r.b, r.sum, i.n, i.a, i.b
  r.sum = call @hal.tensor.create, r.sum, 0, 7, i.n
  return r.done, r.sum
}

export @add(r.fence, r.x, r.y) -> rr {
  r.commands = load $add_left
  r.fence, r.x = call @add_on, 0, r.commands, r.fence, r.x, r.y
  return r.fence, r.x
}

export @main(r.fence, r.x, r.y) -> rr {
  r.fence, r.x = call @add, r.fence, r.x, r.y
  r.commands = load $add_right
  r.fence, r.x = call @add_on, 1, r.commands, r.fence, r.x, r.y
  return r.fence, r.x
}

export @repeat(r.fence, r.x) -> rr {
  r.commands = load $add_right
  r.fence, r.x = call @add_on, 1, r.commands, r.fence, r.x, r.x
  r.buffer, i.offset, r.fence = call @bring, -1, r.fence, r.x, 8
  call @hal.await, r.fence
  i.count = call @hal.load.integer, r.buffer, i.offset, 7
  i.fits = le i.count, 100
  check i.fits, "{} is too many", i.count
  i.bytes = mul i.count, 8
  r.buffer = call @hal.allocate, 0, i.bytes
  r.commands = call @hal.commands.create, 0
  call @hal.commands.fill, r.commands, 0, 0, i.bytes, 7, 8
  call @hal.commands.finish, r.commands
  r.fence = call @hal.execute, 0, -1, null, r.commands, r.buffer
  r.result = call @hal.tensor.create, r.buffer, 0, 7, i.count
  return r.fence, r.result
}

export @same(r.fence, r.x) -> rr {
  return r.fence, r.x
}

export @thread(r.fence) -> rr {
  r.commands = load $identify
  r.buffer = call @hal.allocate, 0, 8
  r.fence = call @hal.execute, 0, -1, r.fence, r.commands, r.buffer
  r.result = call @hal.tensor.create, r.buffer, 0, 7, 1
  return r.fence, r.result
}
)";

constexpr std::string_view kStateful = R"(
segment #total 16 "0a000000000000001400000000000000"

export @peek(r.fence, r.x) -> rr {
  i.n = call @hal.tensor.dim, r.x, 0
  r.total = call @hal.state.load, 0
  i.length = call @hal.tensor.dim, r.total, 0
  i.fits = eq i.n, i.length
  check i.fits, "the total has {} elements", i.length
  r.commands = load $add_right
  r.fence, r.total = call @add_on, 1, r.commands, r.fence, r.total, r.x
  return r.fence, r.total
}

export @accumulate(r.fence, r.x) -> rr {
  r.fence, r.total = call @peek, r.fence, r.x
  call @hal.state.store, 0, r.total
  return r.fence, r.total
}

export @append(r.fence, r.x) -> rr {
  i.n = call @hal.tensor.dim, r.x, 0
  i.bytes = mul i.n, 8
  r.log = call @hal.state.load, 1
  i.had = call @hal.tensor.dim, r.log, 0
  i.end = mul i.had, 8
  r.fence = call @hal.state.extend, 1, i.n, r.fence
  r.log = call @hal.state.load, 1
  r.from, i.from = call @hal.tensor.buffer, r.x
  r.to, i0 = call @hal.tensor.buffer, r.log
  r.commands = call @hal.commands.create, 0
  call @hal.commands.copy, r.commands, 0, i.from, 1, i.end, i.bytes
  call @hal.commands.finish, r.commands
  r.fence = call @hal.execute, 0, -1, r.fence, r.commands, r.from, r.to
  return r.fence, r.x
}
)";

constexpr std::string_view kParameters = R"(
export @biased(r.fence, r.x) -> rr {
  r.bias = call @hal.parameter, 1, 0
  r.bias = call @hal.tensor.create, r.bias, 0, 7, 2
  r.commands = load $add_right
  r.fence, r.x = call @add_on, 1, r.commands, r.fence, r.x, r.bias
  return r.fence, r.x
}

export @bias(r.fence, r.x) -> rr {
  i.n = call @hal.tensor.dim, r.x, 0
  i.device = sub i.n, 1
  r.bias = call @hal.parameter, i.device, 0
  r.bias = call @hal.tensor.create, r.bias, 0, 7, 2
  return r.fence, r.bias
}

export @derived(r.fence) -> rr {
  r.own = call @hal.allocate, 0, 8
  r.shared = call @hal.share.derived, 0, 0, r.own
  r.shared = call @hal.tensor.create, r.shared, 0, 7, 1
  return r.fence, r.shared
}
)";

// `i.w` and `i.v` are the two widths, and `i.count` is how many elements the right ends with.
constexpr std::string_view kCollect = R"(
global $channel r mutable

function @collect(i.kind, i.w, i.v, i.rows, i.count, r.fence, r.x, r.y) -> rr {
  r.channel = load $channel
  i.absent = eq r.channel, null
  jump.eq i.absent, 0, ^open
  r.channel = call @hal.channel, 0, 1
  store $channel, r.channel
^open:
  i.n = call @hal.tensor.dim, r.x, 0
  i.bytes = mul i.n, 8
  r.x, i.x, r.has_x = call @bring, 0, r.fence, r.x, i.bytes
  r.y, i.y, r.has_y = call @bring, 1, r.fence, r.y, i.bytes
  r0 = call @hal.join, r.has_x, r.has_y
  i.bytes = mul i.count, 8
  r.a = call @hal.allocate, 0, i.bytes
  r.b = call @hal.allocate, 1, i.bytes
  r0 = call @hal.collective, r.channel, r0, i.kind, 0, 7, 0,  r.x,i.x,r.a,0,i.w,i.rows,  r.y,i.y,r.b,0,i.v,i.rows
  r.b = call @hal.tensor.create, r.b, 0, 7, i.count
  return r0, r.b
}
)";

constexpr std::string_view kHolding = R"(
export @hold(r.fence, r.x) -> rr {
  i.n = call @hal.tensor.dim, r.x, 0
  i.workgroups = select i.n, 1, 9223372036854775807
  r.buffer = call @hal.allocate, 1, 614400
  r.code = call @hal.executable.load, 1, 0
  r.commands = call @hal.commands.create, 1
  call @hal.commands.dispatch, r.commands, r.code, "holding", 2, i.workgroups, 0,  0, 0
  call @hal.commands.finish, r.commands
  r.fence = call @hal.execute, 1, -1, r.fence, r.commands, r.buffer
  return r.fence, r.x
}
)";

constexpr std::string_view kImporting = R"(
function @through(i.import, r.fence, r.x) -> rr {
  call @hal.import.call, i.import, r.fence, r.x
  r.fence = call @hal.import.result, 0
  r.x = call @hal.import.result, 1
  return r.fence, r.x
}

export @forward(r.fence, r.x) -> rr {
  r.fence, r.x = call @through, 0, r.fence, r.x
  return r.fence, r.x
}

export @pinned(r.fence, r.x) -> rr {
  r.fence, r.x = call @through, 1, r.fence, r.x
  return r.fence, r.x
}

export @from_right(r.fence, r.x) -> rr {
  i.n = call @hal.tensor.dim, r.x, 0
  i.bytes = mul i.n, 8
  r.buffer, i.offset, r.fence = call @bring, 1, r.fence, r.x, i.bytes
  r.x = call @hal.tensor.create, r.buffer, i.offset, 7, i.n
  r.fence, r.x = call @through, 0, r.fence, r.x
  return r.fence, r.x
}

export @series(r.fence, r.x) -> rr {
^again:
  r.fence, r.x = call @through, 0, r.fence, r.x
  i.trips = loop 1, 100, ^again
  return r.fence, r.x
}
)";

}  // namespace

vm::ModuleImage tensor_module(std::string_view text) {
  const auto kernels = std::make_shared<MappedFile>(PLAIT_TEST_KERNELS);
  std::string whole = fmt::format("{}\nsegment #kernels {}\n", text, kernels->bytes().size());
  for (const auto& [name, type] : kHalImports)
    whole += fmt::format("import @{} \"{}\"\n", name, type);
  vm::ModuleImage image = vm::assemble(whole);
  image.sources.back() = [kernels](const vm::ByteSink& sink) { sink(kernels->bytes()); };

  schema::ProgramT& program = *image.contents.program;
  schema::ExecutableT& executable = append(program.executables);
  executable.format = "cpu-elf";
  executable.architecture = PLAIT_TEST_ARCHITECTURE;
  executable.abi_version = kKernelAbiVersion;
  executable.segment = image.sources.size() - 1;
  executable.kernels = {"add", "identify_thread", "count"};
  executable.checks = {"a sum is negative"};
  for (const char* spec : {"left=cpu,threads=1", "right=cpu,threads=1,memory=private,arch=host"}) {
    schema::LogicalDeviceT& device = append(program.devices);
    device.spec = spec;
    device.executables = {0};
  }
  for (const auto& function : image.contents.functions) {
    if (function->exported) describe_function(*function, append(program.signatures));
  }
  return image;
}

vm::ModuleImage example_module(std::string_view more) {
  return tensor_module(std::string(kExample).append(more));
}

vm::ModuleImage stateful_module() {
  vm::ModuleImage image = example_module(kStateful);
  add_global(image, "total", {2}).segment = 0;
  add_global(image, "log", {0});
  signature_of(image, "peek").uses_state = true;
  for (const char* function : {"accumulate", "append"}) {
    schema::SignatureT& signature = signature_of(image, function);
    signature.uses_state = signature.changes_state = true;
  }
  return image;
}

vm::ModuleImage parameter_module() {
  vm::ModuleImage image = example_module(kParameters);
  schema::ParameterT& bias = append(image.contents.program->parameters);
  bias.name = "bias";
  bias.element_type = static_cast<uint8_t>(ElementType::kI64);
  bias.shape = {2};
  return image;
}

vm::ModuleImage collective_module() {
  const std::pair<const char*, const char*> kinds[] = {
      {"all_reduce", "0, i.n, i.n, 1, i.n"},
      {"all_gather", "1, i.n, i.n, 1, i.double"},
      {"reduce_scatter", "2, 1, 1, i.half, i.half"},
      {"all_to_all", "3, 1, 1, i.half, i.n"},
      {"broadcast", "4, i.n, 0, 1, i.n"}};
  std::string text(kCollect);
  for (const auto& [name, arguments] : kinds) {
    text += fmt::format(R"(
      export @{}(r.fence, r.x, r.y) -> rr {{
        i.n = call @hal.tensor.dim, r.x, 0
        i.half = div.floor i.n, 2
        i.double = mul i.n, 2
        r.fence, r.x = call @collect, {}, r.fence, r.x, r.y
        return r.fence, r.x
      }})",
                        name, arguments);
  }
  return example_module(text);
}

vm::ModuleImage holding_module() { return example_module(kHolding); }

vm::ModuleImage importing_module(std::string_view import) {
  vm::ModuleImage image = example_module(kImporting);
  schema::ProgramT& program = *image.contents.program;
  schema::SignatureT& imported = append(program.imports);
  imported.name = import;
  describe_vector(append(imported.inputs), "x", -1);
  describe_vector(append(imported.outputs), "result", -1);
  append(program.pinned_imports).device = 1;
  for (const char* function : {"forward", "pinned", "from_right", "series"}) {
    signature_of(image, function).imports = {0};
  }
  return image;
}

schema::SignatureT& signature_of(vm::ModuleImage& image, std::string_view function) {
  const auto& signatures = image.contents.program->signatures;
  const auto found = std::ranges::find(signatures, function, [](auto& it) { return it->name; });
  PLAIT_ASSERT(found != signatures.end());
  return **found;
}

schema::VariableT& add_global(vm::ModuleImage& image, std::string name,
                              std::vector<int64_t> shape) {
  schema::VariableT& global = append(image.contents.program->state);
  global.name = std::move(name);
  global.element_type = static_cast<uint8_t>(ElementType::kI64);
  global.shape = std::move(shape);
  return global;
}

}  // namespace plait::client
