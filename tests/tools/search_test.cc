#include "tools/tune/search.h"

#include <gtest/gtest.h>

#include <cmath>

namespace plait::tools {
namespace {

std::vector<compiler::Choice> two_choices() {
  return {{"unroll", 1, {1, 2, 4}}, {"share", 8, {1, 500}, /*is_range=*/true}};
}

// Runs a search to its end.
Search searched(const std::function<Ratio(const Settings&)>& time) {
  Search search({}, two_choices());
  while (const std::optional<Settings> candidate = search.candidate())
    search.judge(time(*candidate), two_choices());
  return search;
}

TEST(Search, DescendsAlongEachChoice) {
  const Search search = searched([](Settings settings) {
    settings.insert({{"unroll", 1}, {"share", 8}});
    const double ratio = (1 + std::abs(std::log2(static_cast<double>(settings["share"]) / 128))) /
                         5 / static_cast<double>(settings["unroll"]);
    return Ratio{ratio, ratio};
  });
  EXPECT_EQ(to_string(search.best()), "share=128 unroll=4");
}

TEST(Search, AWinMustRepeat) {
  std::set<Settings> seen;
  EXPECT_FALSE(searched([&](const Settings& settings) {
                 return seen.insert(settings).second ? Ratio{0.5, 0.5} : Ratio();
               }).has_winner());
}

TEST(Search, SlightOrUnsteadyGainsDoNotWin) {
  EXPECT_FALSE(
      searched([](const Settings&) { return Ratio::of({0.98, 0.98, 0.98}); }).has_winner());
  EXPECT_FALSE(
      searched([](const Settings&) { return Ratio::of({0.5, 1.2, 0.6, 1.1, 0.7}); }).has_winner());
}

}  // namespace
}  // namespace plait::tools
