#include "tools/tune/search.h"

#include <algorithm>

namespace plait::tools {
namespace {

constexpr double kLeastGain = 0.03;

// Nearest first.
std::vector<int64_t> alternatives(const compiler::Choice& choice, int64_t value) {
  std::vector<int64_t> values;
  if (choice.is_range) {
    // Where the value is a small count, one more or fewer may make it divide an extent.
    constexpr int64_t kSmall = 8;
    values = {2 * value, (value + 1) / 2, 4 * value};
    if (value <= kSmall) values.insert(values.end(), {value - 1, value + 1});
    values.insert(values.end(), {(value + 3) / 4, choice.legal.back()});
    for (int64_t& other : values) other = std::clamp(other, choice.legal[0], choice.legal[1]);
  } else {
    const ptrdiff_t place = std::ranges::find(choice.legal, value) - choice.legal.begin();
    for (ptrdiff_t distance = 1; distance < std::ssize(choice.legal); ++distance) {
      for (const ptrdiff_t other : {place + distance, place - distance}) {
        if (other >= 0 && other < std::ssize(choice.legal)) values.push_back(choice.legal[other]);
      }
    }
  }
  std::erase(values, value);
  return values;
}

}  // namespace

Ratio Ratio::of(std::vector<double> ratios) {
  std::ranges::sort(ratios);
  return {ratios[ratios.size() / 2], ratios[ratios.size() * 3 / 4]};
}

bool Ratio::beats(double other) const {
  return median < other * (1 - kLeastGain) && upper_quartile < other;
}

std::optional<Settings> Search::candidate() const {
  std::optional<Settings> nearest;
  std::pair<size_t, size_t> least = {SIZE_MAX, SIZE_MAX};
  for (const compiler::Choice& choice : choices_) {
    const auto setting = best_.find(choice.name);
    const bool is_set = setting != best_.end() && choice.allows(setting->second);
    const std::vector<int64_t> values =
        alternatives(choice, is_set ? setting->second : choice.usual);
    // After a win, the choices that have had the fewest turns come first.
    const auto turns = static_cast<size_t>(std::ranges::count_if(judged_, [&](const Settings& old) {
      return old.contains(choice.name) && (!is_set || old.at(choice.name) != setting->second);
    }));
    for (size_t rank = 0; rank < values.size(); ++rank) {
      Settings settings = best_;
      settings[choice.name] = values[rank];
      if (judged_.contains(settings) || std::pair(turns, rank) >= least) continue;
      least = {turns, rank};
      nearest = std::move(settings);
    }
  }
  return nearest;
}

void Search::judge(const Ratio& ratio, std::vector<compiler::Choice> choices) {
  const bool wins = ratio.beats(best_ratio_);
  if (wins && !first_win_) {
    first_win_ = ratio.median;
    return;
  }
  const Settings settings = candidate().value();
  judged_.insert(settings);
  if (wins) {
    best_ = settings;
    // One choice may do away with another.
    std::erase_if(best_, [&](const auto& setting) {
      const auto choice = std::ranges::find(choices, setting.first, &compiler::Choice::name);
      return choice == choices.end() || !choice->allows(setting.second);
    });
    judged_.insert(best_);
    best_ratio_ = std::max(*first_win_, ratio.median);
    choices_ = std::move(choices);
  }
  first_win_.reset();
}

}  // namespace plait::tools
