// The search for one site's schedule. It knows nothing of clocks or of compiling.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "tools/tune/tuning_file.h"

namespace plait::tools {

// A candidate's time over the baseline's, from calls that took turns.
struct Ratio {
  double median = 1;
  // Three pairs of calls in four did no worse than this.
  double upper_quartile = 1;

  // There is at least one.
  static Ratio of(std::vector<double> ratios);
  // Whether it is below `other` by more than noise and chance would explain.
  bool beats(double other) const;
};

// Changes one choice at a time, nearest values first, and moves on from whatever wins twice
// running.
class Search {
 public:
  // `choices` are those that the site is asked under `start`.
  Search(Settings start, std::vector<compiler::Choice> choices)
      : best_(std::move(start)), choices_(std::move(choices)) {}

  // What to time next, which stays the same until it has been judged. Nothing once no neighbour of
  // the best is left.
  std::optional<Settings> candidate() const;
  // Takes the result for candidate(), and the choices that were asked under it.
  void judge(const Ratio& ratio, std::vector<compiler::Choice> choices);

  bool has_winner() const { return best_ratio_ < 1; }
  const Settings& best() const { return best_; }

 private:
  Settings best_;
  double best_ratio_ = 1;
  std::vector<compiler::Choice> choices_;
  std::set<Settings> judged_ = {best_};
  std::optional<double> first_win_;  // Of the present candidate.
};

}  // namespace plait::tools
