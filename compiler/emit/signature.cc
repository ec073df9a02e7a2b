#include "compiler/emit/signature.h"

#include <algorithm>

#include "base/hal_abi.h"
#include "compiler/ir/control.h"
#include "compiler/ir/text.h"
#include "compiler/schedule/collective_cost.h"
#include "compiler/schedule/cost_model.h"
#include "compiler/schedule/footprint.h"
#include "compiler/schedule/input_window.h"

namespace plait::compiler {
namespace {

template <typename Entry>
Entry& append_to(std::vector<std::unique_ptr<Entry>>& table) {
  return *table.emplace_back(std::make_unique<Entry>());
}

void describe_tensor(schema::TensorInfoT& tensor, const std::string& name,
                     const ir::TensorType& type, std::span<const ir::Symbol> symbols) {
  tensor.name = name;
  tensor.element_type = static_cast<uint8_t>(type.element);
  for (const ir::Expr& extent : type.shape) {
    schema::DimensionT& dimension = append_to(tensor.shape);
    dimension.extent = extent.as_integer().value_or(-1);
    const auto symbol = extent.is(ir::ScalarOp::kSymbol)
                            ? std::ranges::find(symbols, extent.symbol().name, &ir::Symbol::name)
                            : symbols.end();
    if (symbol != symbols.end()) {
      dimension.symbol = symbol - symbols.begin();
    } else if (dimension.extent < 0) {
      dimension.formula = ir::to_string(extent);
    }
  }
}

void describe_step(schema::StepT& entry, const Step& step, const ir::Function& function,
                   const Schedule& schedule, std::span<const std::vector<ir::ValueId>> users,
                   Sizes& sizes) {
  entry.device = step.device;

  if (step.kind == Step::Kind::kTransfer) {
    entry.kind = "transfer";
    entry.labels = {value_label(function, step.value)};
    entry.work = sizes.bytes(sent_type(function, step.value, users[step.value], step.device));
    return;
  }
  if (step.kind == Step::Kind::kCollective) {
    entry.kind = collective_name(function, step);
    entry.labels = {value_label(function, step.value)};
    entry.work = collective_bytes(function, step.value, sizes);
    for (const ir::Party& party : schedule.collectives.at(step.value))
      entry.members.push_back(party.device);
    return;
  }
  entry.kind = "execute";
  for (const int index : step.dispatches) {
    entry.labels.push_back(schedule.dispatches[index].label);
    entry.work += schedule.dispatches[index].work;
  }
}

}  // namespace

void describe_interface(schema::SignatureT& signature, const ir::Function& function,
                        const IndexLimits& limits) {
  std::vector<ir::Symbol> symbols = function.symbols();
  const ir::Definitions definitions(function);
  std::erase_if(symbols, [&](const ir::Symbol& symbol) {
    return definitions.of(symbol) != ir::Definitions::kAtEntry;
  });
  for (const ir::Symbol& symbol : symbols) {
    schema::SymbolT& entry = append_to(signature.symbols);
    entry.name = symbol.name;
    entry.min = symbol.min;
    entry.max = symbol.max;
    entry.typical = symbol.typical;
  }

  for (const ir::ValueId input : function.inputs()) {
    const ir::Op& op = function.ops[input];
    describe_tensor(append_to(signature.inputs), op.name, op.type, symbols);
    signature.inputs.back()->index_limit = limits.of(function.name, input);
    signature.inputs.back()->consumed = op.consumed;
  }
  for (const ir::Output& output : function.outputs) {
    describe_tensor(append_to(signature.outputs), output.name, function.ops[output.value].type,
                    symbols);
  }
}

schema::SignatureT describe_work(const ir::Function& function, const Schedule& schedule,
                                 const MemoryPlan& plan, const Profile& profile, int first_step) {
  schema::SignatureT signature;
  signature.name = function.name;
  signature.first_step = first_step;
  signature.has_control_flow = !function.is_straight();
  for (const ir::Op& op : function.ops) {
    if (op.kind != ir::OpKind::kRead) continue;
    schema::StepT& wait = append_to(signature.steps);
    wait.kind = "host wait";
    wait.device = kHostDevice;
    wait.labels = {op.sources.empty() ? ir::to_string(op.defines[0]) : op.sources[0]};
  }
  if (signature.has_control_flow) return signature;

  Sizes sizes = Sizes::typical();
  const Prediction prediction = predict(function, schedule, profile);
  const std::vector<std::vector<ir::ValueId>> users = function.users();
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    const Step& step = schedule.steps[index];
    schema::StepT& entry = append_to(signature.steps);
    describe_step(entry, step, function, schedule, users, sizes);
    for (const int wait : step.waits) entry.waits.push_back(first_step + wait);
    if (step.kind != Step::Kind::kExecute) {
      entry.predicted_seconds = {prediction.step_seconds[index]};
    }
    for (const int dispatch : step.dispatches) {
      entry.predicted_seconds.push_back(prediction.dispatch_seconds[dispatch]);
    }
  }
  for (int device = 0; device < schedule.device_count; ++device) {
    const Footprint footprint(function, schedule, plan, device, sizes);
    schema::DeviceMemoryT& memory = append_to(signature.memory);
    memory.constant_bytes = footprint.constants;
    memory.arena_bytes = footprint.arena;
    memory.scratch_bytes = footprint.scratch;
  }
  return signature;
}

}  // namespace plait::compiler
