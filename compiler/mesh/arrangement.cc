#include "compiler/mesh/arrangement.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <ranges>

#include "compiler/codegen/contraction.h"
#include "compiler/mesh/stages.h"
#include "compiler/passes/sharding/distribution.h"
#include "compiler/schedule/collective_cost.h"

namespace plait::compiler {
namespace {

// The intermediate values of a call take about this many times the largest product's result.
constexpr double kLiveResults = 3;

// An op's part in a division, along one direction of the mesh.
struct Role {
  const Division::Member* member = nullptr;
  const Sharing* sharing = nullptr;

  explicit operator bool() const { return member != nullptr; }
  double fraction(int place) const { return member ? sharing->fractions[place] : 1; }
  double of_weights(int place) const { return member && member->weight_axis ? fraction(place) : 1; }
  double largest() const { return member ? std::ranges::max(sharing->fractions) : 1; }
};

class Arranger {
 public:
  Arranger(const Workload& workload, const Mesh& mesh, const Profile& profile,
           std::span<const double> speeds)
      : workload_(workload),
        mesh_(mesh),
        profile_(profile),
        speeds_(speeds),
        among_rows_(slowest_group(mesh, Among::kRows, profile)),
        among_columns_(slowest_group(mesh, Among::kColumns, profile)),
        in_rows_(workload.ops.size()),
        in_columns_(workload.ops.size()) {
    for (int row = 0; row < mesh.rows; ++row) row_speeds_.push_back(speeds[mesh.at(0, row, 0)]);
    for (int column = 0; column < mesh.columns; ++column)
      column_speeds_.push_back(speeds[mesh.at(0, 0, column)]);
  }

  Arrangement run(const Divisions& divisions, const Goal& goal) {
    if (mesh_.rows > 1) divide_data(divisions.of_data);
    if (mesh_.columns > 1) divide_weights(divisions);
    for (ir::ValueId value = 0; value < count(); ++value)
      seconds_.push_back(seconds_of(value, in_rows_[value], in_columns_[value]));
    Arrangement result = on_stages_by(seconds_, stage_speeds());
    const auto fits = [&](int device) {
      return result.weights[device] + result.working[device] <= goal.budgets[device];
    };
    if (mesh_.stages > 1 && !std::ranges::all_of(mesh_.devices, fits))
      result = on_stages_by(lasting_bytes(), stage_budgets(goal));
    if (mesh_.splits_ops()) result.seeds = seeds();
    return result;
  }

 private:
  ir::ValueId count() const { return static_cast<ir::ValueId>(workload_.ops.size()); }
  const ir::Op& op(ir::ValueId value) const { return workload_.function.ops[value]; }
  bool is_partial(const Role& role) const {
    return role && role.member->axis >= op(role.member->value).type.rank();
  }
  bool is_input(ir::ValueId value) const { return op(value).kind == ir::OpKind::kInput; }
  bool is_exported() const { return workload_.function.linkage == ir::Linkage::kExported; }
  // State stays in its pieces.
  bool is_joined(ir::ValueId value) const {
    return workload_.returned[value] && (is_exported() || !op(value).update);
  }

  // A piece of an input is sent with its gaps.
  double part_sent(const Role& role) const {
    if (!role) return 1;
    const std::span shape(op(role.member->value).type.shape);
    return typical_count(shape.first(role.member->axis)) == 1 ? role.largest() : 1;
  }

  // On the first stage, until its slowest piece is done and exchanged.
  double seconds_of(ir::ValueId value, const Role& rows, const Role& columns) const {
    const OpLoad& load = workload_.ops[value];
    const auto adds_nothing = [](const Role& role, std::span<const double> speeds, int place) {
      return place > 0 && speeds[place] == speeds[place - 1] &&
             role.fraction(place) <= role.fraction(place - 1);
    };
    double seconds = 0;
    for (int row = 0; load.demand && row < mesh_.rows; ++row) {
      if (adds_nothing(rows, row_speeds_, row)) continue;
      for (int column = 0; column < mesh_.columns; ++column) {
        if (adds_nothing(columns, column_speeds_, column)) continue;
        const Portion portion = {rows.fraction(row) * columns.fraction(column),
                                 rows.of_weights(row) * columns.of_weights(column)};
        seconds = std::max(seconds, load.seconds_on(profile_[mesh_.at(0, row, column)], portion));
      }
    }
    if (is_exported() && (is_input(value) || workload_.returned[value])) {
      const double part = is_input(value) ? part_sent(rows) * part_sent(columns) : 1;
      seconds += load.bytes * part / profile_[mesh_.devices[0]].host.bandwidth;
    }
    return seconds + exchange_seconds(rows, among_rows_, load.bytes * columns.largest()) +
           exchange_seconds(columns, among_columns_, load.bytes * rows.largest());
  }

  double exchange_seconds(const Role& role, std::span<const int> group, double bytes) const {
    using enum ir::Collective::Kind;
    if (!role) return 0;
    const Division::Member& member = *role.member;
    if (is_partial(role)) return collective_seconds(kAllReduce, bytes, group, profile_);
    if (is_joined(member.value) || (member.is_read_whole && !is_input(member.value)))
      return collective_seconds(kAllGather, bytes, group, profile_);
    const auto extent = static_cast<double>(typical_count({&member.extent, 1}));
    return member.has_halo ? collective_seconds(kAllGather, 2 * bytes / extent, group, profile_)
                           : 0;
  }

  void divide_data(std::span<const Division> divisions) {
    double most = 0;
    for (const Division& division : divisions) {
      // Where pieces do not line up, only propagation from the inputs can tell their bounds.
      if (!division.is_regular && mesh_.stages * mesh_.columns > 1) continue;
      const Sharing& sharing = sharings_.emplace_back(division, row_speeds_);
      double gain = 0;
      for (const Division::Member& it : division.members)
        gain += seconds_of(it.value, {}, {}) - seconds_of(it.value, {&it, &sharing}, {});
      if (gain <= most) continue;
      most = gain;
      std::ranges::fill(in_rows_, Role());
      for (const Division::Member& it : division.members) in_rows_[it.value] = {&it, &sharing};
    }
  }

  struct Offer {
    const Division* division;
    const Sharing* sharing;
    double before = 0;
    double after = 0;
  };

  // `others` has each op's time if the offer is not taken.
  Offer offer_of(const Division& division, std::span<const double> others) {
    Offer offer = {&division, &sharings_.emplace_back(division, column_speeds_)};
    for (const Division::Member& it : division.members) {
      offer.before += others[it.value];
      offer.after += seconds_of(it.value, in_rows_[it.value], {&it, offer.sharing});
    }
    return offer;
  }

  void take_if_free(const Offer& offer) {
    const auto is_taken = [&](const Division::Member& it) {
      const Role& rows = in_rows_[it.value];
      return in_columns_[it.value] || (rows && rows.member->axis == it.axis);
    };
    if (std::ranges::any_of(offer.division->members, is_taken)) return;
    for (const Division::Member& it : offer.division->members)
      in_columns_[it.value] = {&it, offer.sharing};
  }

  // A large weight is split in any case. Whole classes compete for ops, the best bargain first.
  void divide_weights(const Divisions& divisions) {
    std::vector<double> seconds;
    for (ir::ValueId value = 0; value < count(); ++value)
      seconds.push_back(seconds_of(value, in_rows_[value], {}));
    std::vector<Offer> singles;
    for (const Division& division : divisions.of_one_weight) {
      const ir::ValueId value = division.members[0].value;
      const Offer offer = offer_of(division, seconds);
      const bool is_large = is_weight(op(workload_.ops[value].weight.id()));
      if (offer.after >= offer.before && !is_large) continue;
      singles.push_back(offer);
      seconds[value] += offer.after - offer.before;
    }
    std::vector<Offer> classes;
    for (const Division& division : divisions.of_weights) {
      const Offer offer = offer_of(division, seconds);
      if (offer.after < offer.before) classes.push_back(offer);
    }
    std::ranges::sort(classes, {},
                      [](const Offer& it) { return std::pair(it.after / it.before, it.division); });
    for (const Offer& offer : classes) take_if_free(offer);
    for (const Offer& offer : singles) take_if_free(offer);
  }

  // Relative to the first stage's.
  std::vector<double> stage_speeds() const {
    std::vector<double> result(mesh_.stages, INFINITY);
    const size_t size = mesh_.stage(0).size();
    for (size_t place = 0; place < mesh_.devices.size(); ++place) {
      const double ratio = speeds_[mesh_.devices[place]] / speeds_[mesh_.devices[place % size]];
      result[place / size] = std::min(result[place / size], ratio);
    }
    return result;
  }

  std::vector<double> stage_budgets(const Goal& goal) const {
    constexpr double kAmple = 0x1p50;
    std::vector<double> result(mesh_.stages, kAmple);
    for (int stage = 0; stage < mesh_.stages; ++stage) {
      for (const int device : mesh_.stage(stage))
        result[stage] = std::clamp(goal.budgets[device], 1.0, result[stage]);
    }
    return result;
  }

  std::vector<double> lasting_bytes() const {
    std::vector<double> bytes;
    for (ir::ValueId value = 0; value < count(); ++value) {
      const OpLoad& load = workload_.ops[value];
      bytes.push_back(load.weight_bytes + (is_input(value) ? load.held_bytes / mesh_.rows : 0));
    }
    return bytes;
  }

  Arrangement on_stages_by(std::span<const double> loads, std::span<const double> capacities) {
    stages_ = cut_into_stages(workload_, loads, capacities);
    const std::vector<double> speeds = stage_speeds();
    std::vector<double> busy(mesh_.stages);
    for (ir::ValueId value = 0; value < count(); ++value) {
      const int stage = stages_[value];
      busy[stage] += seconds_[value] / speeds[stage];
      int last = stage;
      for (const ir::ValueId user : workload_.users[value]) {
        if (workload_.is_fixed[value] || stages_[user] <= last) continue;
        last = stages_[user];
        const DeviceProfile& receiver = profile_[mesh_.at(last, 0, 0)];
        const LinkProfile& link = receiver.links[mesh_.at(stage, 0, 0)];
        busy[last] += link.latency + receiver.submit +
                      workload_.ops[value].bytes * in_rows_[value].largest() / link.bandwidth;
      }
    }
    Arrangement result = {.latency = std::reduce(busy.begin(), busy.end()),
                          .seconds_per_request = std::ranges::max(busy),
                          .weights = std::vector<double>(profile_.size()),
                          .working = std::vector<double>(profile_.size())};
    count_memory(result);
    return result;
  }

  void count_memory(Arrangement& result) const {
    std::vector<double> largest(profile_.size());
    for (ir::ValueId value = 0; value < count(); ++value) {
      const OpLoad& load = workload_.ops[value];
      const bool is_output = is_joined(value);
      if (!load.weight && !is_input(value) && !is_output) continue;
      const Role &rows = in_rows_[value], &columns = in_columns_[value];
      // The pieces of an output lie beside it where they are joined.
      if (is_output)
        result.working[mesh_.at(stages_[value], 0, 0)] +=
            (rows || columns ? 2 : 1) * load.held_bytes;
      for (int row = 0; row < mesh_.rows; ++row) {
        for (int column = 0; column < mesh_.columns; ++column) {
          const int device = mesh_.at(stages_[value], row, column);
          const double held = load.held_bytes * (is_partial(rows) ? 1 : rows.fraction(row)) *
                              (is_partial(columns) ? 1 : columns.fraction(column));
          result.weights[device] +=
              load.weight_bytes * rows.of_weights(row) * columns.of_weights(column);
          // A caller's input takes all its room on each device that reads a part.
          if (is_input(value)) result.working[device] += is_exported() ? load.held_bytes : held;
          if (load.weight) largest[device] = std::max(largest[device], held);
        }
      }
    }
    for (const int device : mesh_.devices) result.working[device] += kLiveResults * largest[device];
  }

  // Where propagation would not arrive at an op's roles and stage by itself.
  bool needs_seed(ir::ValueId value) const {
    const Role& role = in_columns_[value];
    if (is_input(value)) return in_rows_[value] && !workload_.users[value].empty();
    if (op(value).kind != ir::OpKind::kCompute || workload_.is_fixed[value]) return false;
    if (role && (role.member->is_slice || (role.member->is_origin && role.member->weight_axis)))
      return true;
    return std::ranges::any_of(workload_.operands[value], [&](ir::ValueId operand) {
      const Role& theirs = in_columns_[operand];
      return stages_[operand] != stages_[value] ||
             (theirs && !is_partial(theirs) && theirs.sharing != role.sharing);
    });
  }

  std::optional<ir::Sharding> sharding_of(int stage, const Role& rows, const Role& columns) const {
    ir::Sharding sharding = {.devices = {mesh_.stage(stage).begin(), mesh_.stage(stage).end()}};
    for (const auto& [role, places] : {std::pair(rows, mesh_.rows), {columns, mesh_.columns}}) {
      if (places == 1) continue;
      const std::optional<ir::Sharding::Cut> cut =
          role ? role.sharing->cut_of(*role.member)
               : ir::Sharding::Cut{.shares = std::vector<int64_t>(places, 1)};
      if (!cut) return std::nullopt;
      sharding.cuts.push_back(*cut);
    }
    return sharding;
  }

  std::vector<Seed> seeds() const {
    std::vector<Seed> result;
    if (std::ranges::none_of(in_rows_, &Role::member) &&
        std::ranges::none_of(in_columns_, &Role::member)) {
      return result;
    }
    std::vector<bool> is_seeded(count());
    for (ir::ValueId value = 0; value < count(); ++value) {
      if (!needs_seed(value)) continue;
      const Role& columns = in_columns_[value];
      ir::ValueId bearer = value;
      std::optional<ir::Sharding> sharding = sharding_of(stages_[value], in_rows_[value], columns);
      if (!sharding && columns && columns.member->weight_axis) {
        // No sharding can say how rows of a dynamic length are split. Its operands say it together.
        Division::Member of_weight = *columns.member;
        of_weight.axis = columns.member->weight_axis.value();
        bearer = workload_.ops[value].weight.id();
        sharding = sharding_of(stages_[value], {}, {&of_weight, columns.sharing});
      }
      if (!sharding || is_seeded[bearer]) continue;
      is_seeded[bearer] = true;
      result.push_back({bearer, std::move(*sharding)});
    }
    return result;
  }

  const Workload& workload_;
  const Mesh& mesh_;
  const Profile& profile_;
  std::span<const double> speeds_;
  std::vector<double> row_speeds_;
  std::vector<double> column_speeds_;
  std::vector<int> among_rows_;
  std::vector<int> among_columns_;
  std::deque<Sharing> sharings_;
  // For each op.
  std::vector<Role> in_rows_;
  std::vector<Role> in_columns_;
  std::vector<double> seconds_;
  std::vector<int> stages_;
};

}  // namespace

Arrangement arrange(const Workload& workload, const Divisions& divisions, const Mesh& mesh,
                    const Profile& profile, std::span<const double> speeds, const Goal& goal) {
  return Arranger(workload, mesh, profile, speeds).run(divisions, goal);
}

}  // namespace plait::compiler
