#include "compiler/emit/signature.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/control.h"
#include "compiler/ir/text.h"
#include "compiler/schedule/cost_model.h"
#include "compiler/schedule/footprint.h"

namespace plait::compiler {
namespace {

// For each value, the smallest extent that its elements index, even by way of elementwise ops; or
// 0.
class IndexLimits {
 public:
  explicit IndexLimits(const ir::Function& function) : limits_(function.ops.size()) {
    for (auto value = std::ssize(function.ops) - 1; value >= 0; --value) {
      const ir::Op& op = function.ops[value];
      if (op.kind != ir::OpKind::kCompute) continue;
      if (limits_[value] > 0) limit_loads(op.body, limits_[value]);
      for (const ir::Expr& load : op.loads()) {
        const ir::Shape& shape = function.ops[load.id()].type.shape;
        for (size_t axis = 0; axis < shape.size(); ++axis) {
          limit_loads(load.operand(axis), std::max<int64_t>(shape[axis].interval().min, 1));
        }
      }
    }
  }

  int64_t of(ir::ValueId value) const { return limits_[value]; }

 private:
  // The loads within a load's own indices have a limit of their own.
  void limit_loads(const ir::Expr& index, int64_t limit) {
    std::unordered_set<ir::Expr, ir::ExprHash> seen;
    for (std::vector<ir::Expr> pending = {index}; !pending.empty();) {
      const ir::Expr part = std::move(pending.back());
      pending.pop_back();
      if (!part.contains(ir::ScalarOp::kLoad) || is_float(part.type()) ||
          part.type() == ElementType::kBool || !seen.insert(part).second) {
        continue;
      }
      if (part.is(ir::ScalarOp::kLoad)) {
        int64_t& known = limits_[part.id()];
        known = known == 0 ? limit : std::min(known, limit);
      } else {
        pending.insert(pending.end(), part.operands().begin(), part.operands().end());
      }
    }
  }

  std::vector<int64_t> limits_;
};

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
                   const Schedule& schedule, Sizes& sizes) {
  entry.device = step.device;
  entry.waits = step.waits;
  if (step.kind == Step::Kind::kTransfer) {
    entry.kind = "transfer";
    entry.labels = {value_label(function, step.value)};
    entry.work = sizes.bytes(function.ops[step.value].type);
    return;
  }
  entry.kind = "execute";
  for (const int index : step.dispatches) {
    entry.labels.push_back(schedule.dispatches[index].label);
    entry.work += schedule.dispatches[index].work;
  }
}

}  // namespace

schema::SignatureT signature_of(const ir::Function& function, const Schedule& schedule,
                                const MemoryPlan& plan, const Profile& profile) {
  schema::SignatureT signature;
  signature.name = function.name;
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

  const IndexLimits limits(function);
  for (const ir::ValueId input : function.inputs()) {
    const ir::Op& op = function.ops[input];
    describe_tensor(append_to(signature.inputs), op.name, op.type, symbols);
    signature.inputs.back()->index_limit = limits.of(input);
  }
  for (const ir::Output& output : function.outputs) {
    describe_tensor(append_to(signature.outputs), output.name, function.ops[output.value].type,
                    symbols);
  }

  if (!function.is_straight()) {
    signature.has_control_flow = true;
    return signature;
  }

  Sizes sizes = Sizes::typical();
  const Prediction prediction = predict(function, schedule, profile);
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    const Step& step = schedule.steps[index];
    schema::StepT& entry = append_to(signature.steps);
    describe_step(entry, step, function, schedule, sizes);
    if (step.kind == Step::Kind::kTransfer) {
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
