#include "compiler/codegen/cpu/streaming.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "compiler/codegen/contraction.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

// Larger than the share of a last-level cache that a device can count on.
constexpr int64_t kStreamedTensorBytes = int64_t{32} << 20;
// A line that is written partly past the caches is slow, so runs must be much longer than lines.
constexpr int64_t kStreamedRunBytes = 1024;
constexpr int64_t kStreamedLineBytes = 64;
constexpr int64_t kStreamedDistanceBytes = 4096;

// A loop over the whole vectors of a row.
struct RowPass {
  Loop* loop;
  Lanes* lanes;

  const Expr& length() const { return extent_of(lanes->variable); }
  bool runs_along(const Expr& element) const {
    return stride_along(element.operand(0), lanes->variable.id()) == Expr(1);
  }
  double cost() const {
    double cost = 2;
    for (const Statement& statement : lanes->body) {
      if (const auto* assign = std::get_if<Assign>(&statement)) cost += ir::cost_of(assign->value);
    }
    return cost;
  }
};

template <typename Kind>
void each_statement(const Block& block, const std::function<void(const Kind&)>& action) {
  for (const Statement& statement : block) {
    std::visit(
        [&](const auto& kind) {
          if constexpr (requires { kind.body; }) each_statement(kind.body, action);
          if constexpr (std::is_same_v<decltype(kind), const Kind&>) action(kind);
        },
        statement);
  }
}

// In order. The loop that takes what is left of a row is no pass.
void find_row_passes(Block& block, std::vector<RowPass>& passes) {
  Expr previous;
  for (Statement& statement : block) {
    if (auto* branch = std::get_if<Branch>(&statement)) find_row_passes(branch->body, passes);
    auto* loop = std::get_if<Loop>(&statement);
    auto* lanes = loop && loop->body.size() == 1 ? std::get_if<Lanes>(&loop->body[0]) : nullptr;
    if (loop && !lanes) find_row_passes(loop->body, passes);
    const bool is_rest = lanes && previous && previous == lanes->variable;
    if (lanes && !lanes->active && !is_rest) passes.push_back({loop, lanes});
    previous = lanes ? lanes->variable : Expr();
  }
}

class Streamer {
 public:
  Streamer(const ir::Function& function, LoweredKernel& lowered, int64_t least_bytes)
      : function_(function), lowered_(lowered), kernel_(lowered.kernel), least_bytes_(least_bytes) {
    find_row_passes(kernel_.body, passes_);
    each_statement<Assign>(kernel_.body, [&](const Assign& assign) {
      for (const Expr& load : collect(assign.value, ScalarOp::kLoad)) loaded_.insert(load.id());
    });
  }

  void run() {
    std::set<int> fetched;
    for (size_t pass = 0; pass < passes_.size(); ++pass) {
      for (const Expr& load : large_loads(passes_[pass])) {
        if (fetched.insert(load.id()).second) fetch_ahead(load, pass);
      }
    }
    for (const RowPass& pass : passes_) write_past_caches(pass);
    // Nothing above moves a statement, so that the passes stay valid.
    for (auto& [lanes, statements] : additions_)
      std::ranges::move(statements, std::back_inserter(lanes->body));
    for (const auto& [pass, target] : unaligned_) align(pass, target);
    kernel_.body.insert(kernel_.body.begin(), prologue_.begin(), prologue_.end());
  }

 private:
  // Of a buffer that is one of the dispatch's operands or results; the first ones are.
  Expr is_large(int buffer) const {
    if (buffer >= std::ssize(lowered_.values)) return ir::boolean(false);
    return less_equal(least_bytes_, function_.ops[lowered_.values[buffer]].type.bytes());
  }

  // A local that the kernel sets before all else.
  Expr hold_at_start(const Expr& start) {
    Expr local = kernel_.add_local(start.type());
    add_symbols(kernel_.parameters, start);
    prologue_.emplace_back(Assign{local, start});
    return local;
  }

  std::vector<Expr> large_loads(const RowPass& pass) const {
    std::vector<Expr> loads;
    each_statement<Assign>(pass.lanes->body, [&](const Assign& assign) {
      for (const Expr& load : collect(assign.value, ScalarOp::kLoad)) {
        if (!is_false(is_large(load.id())) && !kernel_.buffers[load.id()].is_assigned &&
            !load.operand(0).contains(ScalarOp::kLoad) && pass.runs_along(load)) {
          loads.push_back(load);
        }
      }
    });
    return loads;
  }

  void prefetch_in(const RowPass& pass, const Expr& address, int64_t bytes) {
    for (int64_t line = 0; line < bytes; line += kStreamedLineBytes)
      additions_[pass.lanes].emplace_back(Prefetch{address + line});
  }

  void fetch_ahead(const Expr& load, size_t first) {
    const RowPass& reader = passes_[first];
    std::vector<RowPass> later(passes_.begin() + static_cast<ptrdiff_t>(first) + 1, passes_.end());
    std::erase_if(later, [&](const RowPass& pass) { return pass.length() != reader.length(); });
    if (later.empty()) return fetch_within(load, reader);

    const Expr ahead = hold_at_start(kernel_.buffers[load.id()].address);
    const Expr next = substitute(load.operand(0), reader.lanes->variable.id(), reader.loop->end);
    additions_[reader.lanes].emplace_back(Assign{ahead, ir::address(load.id(), next)});
    double total = 0;
    for (const RowPass& pass : later) total += pass.cost();
    for (const RowPass& pass : later) {
      const auto whole = static_cast<double>(pass.lanes->width * size_of(load.type()));
      const auto bytes = static_cast<int64_t>(std::ceil(whole * pass.cost() / total));
      prefetch_in(pass, ahead, bytes);
      additions_[pass.lanes].emplace_back(Assign{ahead, ahead + bytes});
    }
  }

  // A single pass, as of a sum, keeps more lines in flight than the hardware would ask for.
  void fetch_within(const Expr& load, const RowPass& reader) {
    if (!is_true(is_large(load.id()))) return;
    const Expr ahead = ir::address(load.id(), load.operand(0)) + kStreamedDistanceBytes;
    prefetch_in(reader, ahead, reader.lanes->width * size_of(load.type()));
  }

  void write_past_caches(const RowPass& pass) {
    const auto* store =
        pass.lanes->body.size() == 1 ? std::get_if<Assign>(&pass.lanes->body[0]) : nullptr;
    if (!store || !store->target.is(ScalarOp::kLoad) || !pass.runs_along(store->target)) return;
    const int buffer = store->target.id();
    const int64_t size = size_of(store->target.type());
    const Expr is_worth_it =
        is_large(buffer) &
        less_equal(std::min(kStreamedRunBytes, least_bytes_), pass.length() * size);
    if (is_false(is_worth_it) || loaded_.contains(buffer)) return;
    if (function_.ops[lowered_.values[buffer]].update) return;  // It may write only a little.
    kernel_.buffers[buffer].streams =
        is_true(is_worth_it) ? is_worth_it : hold_at_start(is_worth_it);
    if (is_true(is_worth_it) && mod(pass.length(), pass.lanes->width).as_integer() != 0)
      unaligned_.emplace_back(pass, store->target);
  }

  // Moves the whole vectors to where their addresses are aligned, between two partial ones.
  static void align(const RowPass& pass, const Expr& target) {
    Loop& loop = *pass.loop;
    const Expr variable = pass.lanes->variable;
    const int width = pass.lanes->width;
    const Expr first = substitute(target.operand(0), variable.id(), loop.begin);
    const Expr head = mod(0 - first, width);
    const auto part = [&](const Expr& begin, const Expr& count, bool is_whole) {
      Lanes lanes = *pass.lanes;
      if (!is_whole) lanes.active = count;
      return Loop{variable, begin, begin + count, width, /*unrolled=*/false, {std::move(lanes)}};
    };
    Block parts = {part(loop.begin, head, false),
                   part(loop.begin + head, loop.end - loop.begin - width, true),
                   part(loop.end - width + head, width - head, false)};
    loop.step = max(loop.end - loop.begin, 1);
    loop.body = std::move(parts);
  }

  const ir::Function& function_;
  LoweredKernel& lowered_;
  Kernel& kernel_;
  const int64_t least_bytes_;
  std::vector<RowPass> passes_;
  std::set<int> loaded_;
  Block prologue_;
  std::map<Lanes*, Block> additions_;
  std::vector<std::pair<RowPass, Expr>> unaligned_;
};

}  // namespace

void stream_large_tensors(const ir::Function& function, LoweredKernel& lowered, Choices& choices) {
  bool calls = false;
  each_statement<Call>(lowered.kernel.body, [&](const Call&) { calls = true; });
  if (calls) return;
  const int bits = choices.among("stream_from_bits",
                                 std::countr_zero(uint64_t{kStreamedTensorBytes}), {0, 22, 62});
  Streamer(function, lowered, int64_t{1} << bits).run();
}

}  // namespace plait::compiler
