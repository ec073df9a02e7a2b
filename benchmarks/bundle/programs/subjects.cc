// The conformance suite on any one device. PLAIT_SUBJECTS lists specs, parted by spaces: the first
// is the device, which is also paired with itself, and both ways with each of the others. All of
// them join in collectives, and the CUDA cards among them do so through NCCL too.
#include <cstdlib>

#include "base/text.h"
#include "tests/hal/conformance.h"
#include "tests/hal/team.h"

namespace plait::hal {
namespace {

std::vector<Subject> subjects() {
  const char* setting = std::getenv("PLAIT_SUBJECTS");
  std::vector<Subject> found;
  for (const std::string_view spec : split(setting != nullptr ? setting : "cpu,queues=2", ' ')) {
    found.push_back({std::string(spec), std::string(spec)});
  }
  return found;
}

std::vector<std::tuple<Subject, Subject>> pairs() {
  const std::vector<Subject> all = subjects();
  std::vector<std::tuple<Subject, Subject>> found = {{all[0], all[0]}};
  for (size_t index = 1; index < all.size(); ++index) {
    found.emplace_back(all[0], all[index]);
    found.emplace_back(all[index], all[0]);
  }
  return found;
}

std::vector<Team> teams() {
  Team all = {"all"}, cards = {"nccl", {}, Team::Link::kNccl};
  for (const Subject& subject : subjects()) {
    all.specs.push_back(subject.spec);
    if (subject.spec.starts_with("cuda")) cards.specs.push_back(subject.spec);
  }
  return cards.specs.size() > 1 ? std::vector{all, cards} : std::vector{all};
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::Values(subjects().front()));
INSTANTIATE_TEST_SUITE_P(, QueueConformance, testing::Values(subjects().front()));
INSTANTIATE_TEST_SUITE_P(, PairConformance, testing::ValuesIn(pairs()));
INSTANTIATE_TEST_SUITE_P(, CollectiveConformance, testing::ValuesIn(teams()));

}  // namespace plait::hal
