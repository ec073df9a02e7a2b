// Attention in one pass. A workgroup takes a tile of queries through all their keys, a block at a
// time. Each thread has a quad of the queries, and for those a quad of each block's scores and an
// eighth of the columns of the sums. Threads meet only in shared memory, so subgroups play no part.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/codegen/gpu/forms.h"
#include "compiler/codegen/gpu/quads.h"
#include "compiler/codegen/half_floats.h"

namespace plait::compiler {
namespace {

using ir::Expr;

constexpr int kTileQueries = 64;
constexpr int kBlockKeys = 32;
constexpr int kThreadsInRow = kBlockKeys / kQuad;
constexpr int kAttentionThreads = kTileQueries / kQuad * kThreadsInRow;
// The extra quad spreads stores that go across the lines over all banks.
constexpr int kQueryPitch = kTileQueries + kQuad;
constexpr int kKeyPitch = kBlockKeys + kQuad;
// A stage holds this much of the depth of queries and keys, or else as many values as fit.
constexpr int kStageDepth = 16;
constexpr int kStageElements = kStageDepth * (kQueryPitch + kKeyPitch);
// Wider sums would not stay in registers.
constexpr int64_t kMostValueColumns = 256;
// With fewer queries and more keys than these, most of a card would wait for a few workgroups.
constexpr int64_t kFewestQueriesForOnePass = kTileQueries / 2;
constexpr int64_t kFewKeys = 256;

class AttentionTiles {
 public:
  AttentionTiles(DispatchMemory& memory, const Attention& attention)
      : builder_(memory),
        total_(builder_.local(ElementType::kF32)),
        attention_(attention.addressed(builder_.addressing(), total_)),
        stage_(builder_.shared(ElementType::kF32, kStageElements)),
        terms_(builder_.shared(ElementType::kF32, kBlockKeys * kTileQueries)),
        column_quads_(static_cast<int>(
            *ceil_div(extent_of(attention.column), kThreadsInRow * kQuad).as_integer())) {}

  LoweredKernel run(const Expr& condition) && {
    ir::Shape grid = extents_of(attention_.batches);
    grid.push_back(ceil_div(extent_of(attention_.row), kTileQueries));
    const std::vector<Expr> point = builder_.launch(grid, kAttentionThreads);
    for (size_t axis = 0; axis < attention_.batches.size(); ++axis)
      builder_.assign(attention_.batches[axis], point[axis]);
    queries_ = {attention_.row, builder_.hold(point.back() * kTileQueries), kTileQueries};
    own_queries_ = mod(builder_.thread(), kTileQueries / kQuad) * kQuad;
    place_in_row_ = floor_div(builder_.thread(), kTileQueries / kQuad);

    peaks_ = registers(kQuad, first_peak());
    totals_ = registers(kQuad);
    sums_ = registers(kQuad * kQuad * column_quads_);
    const Expr first_key = builder_.local();
    builder_.loop(first_key, {0, extent_of(attention_.key)}, kBlockKeys, [&] {
      const Span keys = {attention_.key, first_key, kBlockKeys};
      share_terms(scores_of(keys));
      add_values(keys);
    });
    store_results();
    return std::move(builder_).finish(
        fmt::format("attention in one pass; tiles of {} queries x {} keys", kTileQueries,
                    kBlockKeys),
        condition);
  }

 private:
  // Where they are a matrix, the thread's queries vary fastest.
  using Registers = std::vector<Expr>;

  // Steps of a variable, from a multiple of their number. Some may lie beyond its extent.
  struct Span {
    Expr variable;
    Expr first;
    int size = 0;
  };

  static Expr real(double value) { return ir::number(ElementType::kF32, value); }

  Registers registers(int count, const Expr& start = real(0)) {
    Registers locals(count);
    for (Expr& local : locals) builder_.assign(local = builder_.local(ElementType::kF32), start);
    return locals;
  }

  // Sets the span's variable and runs `body`, if there is such a step.
  void at(const Span& span, const Expr& step, const KernelBuilder::Body& body) {
    const Expr& extent = extent_of(span.variable);
    const bool is_whole = mod(extent, span.size).as_integer() == 0;
    builder_.branch(is_whole ? ir::boolean(true) : less(span.first + step, extent), [&] {
      builder_.assign(span.variable, span.first + step);
      body();
    });
  }

  // Calls `use` with the values of `expr` at those of a quad's steps that exist, and with the first
  // one's place in the quad. That is all four at once, where the extent allows.
  void read_quad(const Expr& expr, const Span& span, const Expr& step,
                 const std::function<void(int, Registers)>& use) {
    const int width = mod(extent_of(span.variable), kQuad).as_integer() == 0 ? kQuad : 1;
    for (int place = 0; place < kQuad; place += width)
      at(span, step + place, [&] { use(place, read_steps(builder_, expr, span.variable, width)); });
  }

  // Copies an operand into the stage, with a line for each step of `lines`, and zeros outside it.
  void fetch(const Expr& operand, const Span& lines, const Span& along, int offset, int pitch) {
    const Expr expr = expand_for_kernel(operand);
    const bool goes_across =
        transactions_along(expr, lines.variable) < transactions_along(expr, along.variable);
    const Span& fast = goes_across ? lines : along;
    const Span& slow = goes_across ? along : lines;
    // Two quads fill a sector of memory, and more across the lines would share banks.
    const int run = goes_across ? std::min(2, fast.size / kQuad) : fast.size / kQuad;
    const int quads = lines.size * along.size / kQuad;
    for (int first = 0; first < quads; first += kAttentionThreads) {
      const Expr quad = builder_.thread() + first;
      builder_.branch(less(quad, quads), [&] {
        const Expr slow_step = mod(floor_div(quad, run), slow.size);
        const Expr fast_step = (floor_div(quad, run * slow.size) * run + mod(quad, run)) * kQuad;
        const Registers values = registers(kQuad);
        at(slow, slow_step, [&] {
          read_quad(expr, fast, fast_step, [&](int place, const Registers& read) {
            for (const Expr& value : read) builder_.assign(values[place++], value);
          });
        });
        if (!goes_across) {
          return builder_.store_vector(
              builder_.element(stage_, offset + slow_step * pitch + fast_step), values);
        }
        for (int i = 0; i < kQuad; ++i) {
          builder_.assign(builder_.element(stage_, offset + (fast_step + i) * pitch + slow_step),
                          values[i]);
        }
      });
    }
  }

  Registers shared_quad(int buffer, const Expr& position) {
    return builder_.load_vector(builder_.element(buffer, position), kQuad);
  }

  void add_products(std::span<const Expr> totals, const Registers& of_queries,
                    const Registers& others) {
    for (int i = 0; i < kQuad * kQuad; ++i) {
      builder_.assign(totals[i], ir::apply(ir::ScalarOp::kFma,
                                           {of_queries[i % kQuad], others[i / kQuad], totals[i]}));
    }
  }

  // Those of keys that do not exist are minus infinity.
  Registers scores_of(const Span& keys) {
    const Registers products = registers(kQuad * kQuad);
    const Expr& all_depth = extent_of(attention_.depth);
    const int size = all_depth.as_integer() <= kStageDepth / 2 ? kStageDepth / 2 : kStageDepth;
    const Span depth = {attention_.depth, builder_.local(), size};
    constexpr int kKeyOffset = kStageDepth * kQueryPitch;
    builder_.loop(depth.first, {0, all_depth}, size, [&] {
      fetch(attention_.query_operand, depth, queries_, 0, kQueryPitch);
      fetch(attention_.key_operand, depth, keys, kKeyOffset, kKeyPitch);
      builder_.add(Barrier{});
      const Expr step = builder_.local();
      builder_.unrolled_loop(step, size, 1, [&] {
        const Registers queries = shared_quad(stage_, step * kQueryPitch + own_queries_);
        add_products(products, queries,
                     shared_quad(stage_, kKeyOffset + step * kKeyPitch + place_in_row_ * kQuad));
      });
      builder_.add(Barrier{});
    });

    Registers scores = registers(kQuad * kQuad, real(-std::numeric_limits<double>::infinity()));
    const Expr score = expand_for_kernel(attention_.score);
    for (int query = 0; query < kQuad; ++query) {
      at(queries_, own_queries_ + query, [&] {
        read_quad(score, keys, place_in_row_ * kQuad, [&](int place, const Registers& read) {
          for (const Expr& value : read) {
            const int index = place++ * kQuad + query;
            builder_.assign(scores[index], with_total(value, products[index]));
          }
        });
      });
    }
    return scores;
  }

  // Combines the values of all the threads that have the same queries, in the same order for each.
  void combine_rows(const Registers& values,
                    const std::function<Expr(const Expr&, const Expr&)>& combine) {
    builder_.store_vector(builder_.element(terms_, place_in_row_ * kTileQueries + own_queries_),
                          values);
    builder_.add(Barrier{});
    for (int place = 0; place < kThreadsInRow; ++place) {
      const Registers others = shared_quad(terms_, place * kTileQueries + own_queries_);
      for (int i = 0; i < kQuad; ++i)
        builder_.assign(values[i], place == 0 ? others[i] : combine(values[i], others[i]));
    }
    builder_.add(Barrier{});
  }

  void share_terms(const Registers& scores) {
    Registers raised;
    for (const Expr& peak : peaks_) raised.push_back(builder_.hold(peak));
    for (int i = 0; i < kQuad * kQuad; ++i)
      builder_.assign(raised[i % kQuad], raised_peak(raised[i % kQuad], scores[i]));
    combine_rows(raised, raised_peak);
    for (int query = 0; query < kQuad; ++query) {
      const Expr shrink = builder_.hold(exp_for_kernel(peaks_[query] - raised[query]));
      builder_.assign(peaks_[query], raised[query]);
      builder_.assign(totals_[query], totals_[query] * shrink);
      for (size_t i = query; i < sums_.size(); i += kQuad)
        builder_.assign(sums_[i], sums_[i] * shrink);
    }
    for (int i = 0; i < kQuad * kQuad; ++i) {
      const Expr& peak = peaks_[i % kQuad];
      // No score is above the peak. The choice keeps a scale from being fused with the difference,
      // which would then not be zero at the peak itself.
      const Expr rounded = select(less(peak, scores[i]), peak, scores[i]);
      builder_.assign(scores[i], exp_for_kernel(rounded - peak));
      builder_.accumulate(ir::Combiner::kSum, totals_[i % kQuad], scores[i]);
    }
    for (int key = 0; key < kQuad; ++key) {
      builder_.store_vector(
          builder_.element(terms_, (place_in_row_ * kQuad + key) * kTileQueries + own_queries_),
          std::span(scores).subspan(static_cast<size_t>(key) * kQuad, kQuad));
    }
  }

  Span all_columns() const { return {attention_.column, 0, column_quads_ * kThreadsInRow * kQuad}; }
  Expr own_column(int quad) const { return (quad * kThreadsInRow + place_in_row_) * kQuad; }
  std::span<const Expr> sums_of(int quad) const {
    return std::span(sums_).subspan(static_cast<size_t>(quad) * kQuad * kQuad, kQuad * kQuad);
  }

  void add_values(const Span& keys) {
    const int pitch = all_columns().size + kQuad;
    const int size =
        std::min(static_cast<int>(std::bit_floor<unsigned>(kStageElements / pitch)), kBlockKeys);
    const Expr offset = builder_.local();
    const Expr count = builder_.hold(min(extent_of(keys.variable) - keys.first, kBlockKeys));
    builder_.loop(offset, {0, count}, size, [&] {
      const Span slice = {keys.variable, keys.first + offset, size};
      fetch(attention_.value_operand, slice, all_columns(), 0, pitch);
      builder_.add(Barrier{});
      const Expr step = builder_.local();
      builder_.unrolled_loop(step, size, 1, [&] {
        const Registers terms = shared_quad(terms_, (offset + step) * kTileQueries + own_queries_);
        for (int quad = 0; quad < column_quads_; ++quad)
          add_products(sums_of(quad), terms, shared_quad(stage_, step * pitch + own_column(quad)));
      });
      builder_.add(Barrier{});
    });
  }

  void store_results() {
    combine_rows(totals_, std::plus<Expr>());
    const Expr output = expand_for_kernel(as_stored(attention_.output));
    const Expr target = expand_for_kernel(as_stored(attention_.target));
    for (int query = 0; query < kQuad; ++query) {
      at(queries_, own_queries_ + query, [&] {
        builder_.assign(total_, final_total(attention_, totals_[query]));
        for (int quad = 0; quad < column_quads_; ++quad) {
          read_quad(output, all_columns(), own_column(quad), [&](int place, Registers values) {
            for (Expr& value : values)
              value = with_total(value, sums_of(quad)[place++ * kQuad + query]);
            write_steps(builder_, target, attention_.column, values);
          });
        }
      });
    }
  }

  GpuKernelBuilder builder_;
  const Expr total_;
  const Attention attention_;
  // In shared memory. The terms have a line for each key.
  const int stage_;
  const int terms_;
  const int column_quads_;
  Span queries_;
  Expr own_queries_;  // The first one's step in that span.
  Expr place_in_row_;
  Registers peaks_;
  Registers totals_;  // Of the thread's own keys, until the end.
  Registers sums_;
};

}  // namespace

Expr takes_one_pass(const Attention& attention, Choices& choices) {
  const Expr& queries = extent_of(attention.row);
  const Expr& keys = extent_of(attention.key);
  if (extent_of(attention.column).as_integer() > kMostValueColumns ||
      !choices.whether("one_pass", true)) {
    return ir::boolean(false);
  }
  // That implies the rest, but can be proved.
  if (is_true(less_equal(keys, queries))) return ir::boolean(true);
  return less_equal(kFewestQueriesForOnePass, queries) | less_equal(keys, kFewKeys);
}

LoweredKernel lower_attention_tiles(DispatchMemory& memory, const Attention& attention,
                                    const Expr& condition) {
  return AttentionTiles(memory, attention).run(condition);
}

}  // namespace plait::compiler
