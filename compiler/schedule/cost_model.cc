#include "compiler/schedule/cost_model.h"

#include <algorithm>

#include "compiler/codegen/gpu/tiling.h"
#include "compiler/ir/cases.h"
#include "compiler/schedule/chains.h"
#include "compiler/schedule/collective_cost.h"
#include "compiler/schedule/input_window.h"

namespace plait::compiler {
namespace {

// Keeps sums of times finite, whatever the extents.
constexpr double kMostDemand = 1e30;
// In the units of Dispatch::work, where an instruction is 4 and a store is 16.
constexpr double kWorkPerLoad = 16;
// With fewer rows, a product takes as long as reading its matrix does.
constexpr double kFewestRowsToReuse = 4;

double count_of(const ir::Shape& shape, Sizes& sizes) {
  return bounded_bytes({ElementType::kBool, shape}, sizes);
}

double load_work(const ir::Expr& expr) {
  return kWorkPerLoad * static_cast<double>(collect(expr, ir::ScalarOp::kLoad).size());
}

// What is updated for the caller, as state is, stays on its device before the call and after it.
std::vector<bool> staying_values(const ir::Function& function) {
  std::vector<bool> stays(function.ops.size());
  for (const ir::Output& output : function.outputs) {
    const ir::Op& op = function.ops[output.value];
    if (updates_callers_tensor(function, op))
      stays[output.value] = stays[op.update.value().destination()] = true;
  }
  return stays;
}

}  // namespace

double bounded_bytes(const ir::TensorType& type, Sizes& sizes) {
  return std::min(kMostDemand, sizes.bytes(type));
}

Demand::Demand(const ir::Function& function, const ir::Dispatch& dispatch, Sizes& sizes) {
  if (dispatch.collective) return;
  double most_loads = 0;
  std::vector<ir::ValueId> matrices;
  other = dispatch.work < kMostDemand ? dispatch.work : kMostDemand;
  for (const ir::ValueId value : dispatch.ops) {
    const ir::Op& op = function.ops[value];
    const double elements = count_of(op.points(), sizes);
    const double terms = elements * (op.reduction ? count_of(op.reduction->extents, sizes) : 1);
    most_loads = std::max(most_loads, terms);
    other += elements * load_work(op.body) / static_cast<double>(ir::case_count(op));
    const std::optional<Contraction> contraction = match_contraction(function, op);
    if (!contraction) {
      if (op.reduction) other += terms * load_work(op.reduction->term);
      continue;
    }
    products += 2 * terms;
    // A narrow weight is widened once for a whole tile of rows, and not for each term.
    if (contraction->has_narrow_weights())
      other -= ir::work_of(op) - ir::work_of({.type = op.type, .body = op.body}) - 2 * terms;
    if (is_tiled_on_gpu(*contraction)) {
      const TiledWork work = tiled_work(*contraction);
      (work.has_large_tiles ? large_tiles : small_tiles) += 2 * count_of(work.terms, sizes);
    }
    if (count_of(extents_of(contraction->rows), sizes) < kFewestRowsToReuse) {
      matrices.push_back(contraction->column_source);
    }
  }
  other = std::max(other - products, 0.0);
  // A gather, a slice or an update touches only a part of its operand.
  const auto touched = [&](const ir::TensorType& type) {
    return std::min(count_of(type.shape, sizes), most_loads) *
           static_cast<double>(size_of(type.element));
  };
  for (const ir::ValueId value : dispatch.reads) {
    (std::ranges::count(matrices, value) > 0 ? streamed : bytes) +=
        touched(function.ops[value].type);
  }
  for (const ir::ValueId value : dispatch.writes) {
    const ir::Op& op = function.ops[value];
    bytes += op.update ? touched(op.type) : sizes.bytes(op.type);
  }
  for (double* part : {&products, &large_tiles, &small_tiles, &other, &streamed, &bytes}) {
    *part = std::min(kMostDemand, *part);
  }
}

double Demand::seconds_on(const DeviceProfile& device) const {
  const double multiplying =
      device.is_gpu ? large_tiles / device.product_rate + small_tiles / device.small_product_rate
                    : products / device.product_rate;
  return device.launch + std::max(multiplying + other / device.other_rate,
                                  bytes / device.bandwidth + streamed / device.stream_rate);
}

double end_of_call(std::span<const double> ends, const Profile& profile) {
  const auto last = std::ranges::max_element(ends) - ends.begin();
  double end = ends[last];
  for (int device = 0; device < std::ssize(ends); ++device) {
    if (device == last || ends[device] == 0) continue;
    end = std::max(end, ends[device] + profile[last].links[device].latency);
  }
  return end;
}

Prediction predict(const ir::Function& function, const Schedule& schedule, const Profile& profile) {
  Sizes sizes = Sizes::typical();
  const std::vector<bool> stays = staying_values(function);
  const std::vector<std::vector<ir::ValueId>> users = function.users();
  const auto copy_seconds = [&](const ir::TensorType& type, const LinkProfile& link) {
    return bounded_bytes(type, sizes) / link.bandwidth;
  };
  Prediction prediction = {.dispatch_seconds = std::vector<double>(schedule.dispatches.size()),
                           .busy_seconds = std::vector<double>(profile.size())};
  std::vector<double> idle_at(profile.size());
  std::vector<double> ends;
  std::vector<double> submitting(profile.size());  // By each host.
  for (const Step& step : schedule.steps) {
    double ready = 0;
    for (const int wait : step.waits) ready = std::max(ready, ends[wait]);
    if (step.kind == Step::Kind::kCollective) {
      const std::vector<ir::Party>& parties = schedule.collectives.at(step.value);
      const double seconds = collective_seconds(function, step.value, parties, sizes, profile);
      for (const ir::Party& party : parties) ready = std::max(ready, idle_at[party.device]);
      for (const ir::Party& party : parties) {
        idle_at[party.device] = ready + seconds;
        prediction.busy_seconds[party.device] += seconds;
        submitting[profile[party.device].machine] += profile[party.device].submit;
      }
      ends.push_back(ready + seconds);
      prediction.step_seconds.push_back(seconds);
      continue;
    }
    const DeviceProfile& device = profile[step.device];
    double delay = 0;
    double busy = 0;
    if (step.kind == Step::Kind::kTransfer) {
      const ir::Op& op = function.ops[step.value];
      const LinkProfile& link = op.runs_on_device() ? device.links[device_of(op)] : device.host;
      if (op.runs_on_device() || !stays[step.value]) {
        delay = link.latency;
        busy = copy_seconds(sent_type(function, step.value, users[step.value], step.device), link);
      }
    } else {
      busy = device.submit;
      submitting[device.machine] += device.submit;
      for (const int index : step.dispatches) {
        prediction.dispatch_seconds[index] =
            Demand(function, schedule.dispatches[index], sizes).seconds_on(device);
        busy += prediction.dispatch_seconds[index];
      }
    }
    idle_at[step.device] = std::max(idle_at[step.device], ready + delay) + busy;
    ends.push_back(idle_at[step.device]);
    prediction.step_seconds.push_back(delay + busy);
    prediction.busy_seconds[step.device] += busy;
  }

  for (const ir::Output& output : function.outputs) {
    const ir::Op& op = function.ops[output.value];
    if (!op.runs_on_device() || stays[output.value]) continue;
    const LinkProfile& link = profile[device_of(op)].host;
    idle_at[device_of(op)] += link.latency + copy_seconds(op.type, link);
    prediction.busy_seconds[device_of(op)] += copy_seconds(op.type, link);
  }
  prediction.latency = end_of_call(idle_at, profile);
  prediction.seconds_per_request =
      std::max(std::ranges::max(prediction.busy_seconds), std::ranges::max(submitting));
  return prediction;
}

}  // namespace plait::compiler
