#include "tests/drivers/vulkan/subjects.h"

#include <vector>

#include "drivers/vulkan/adapter.h"
#include "drivers/vulkan/vulkan_driver.h"
#include "tests/drivers/vulkan/interposer.h"

namespace plait::drivers::vulkan {
namespace {

std::vector<uint32_t> test_image() {
  const std::vector<uint32_t> modules[] = {
      {
#include "add_generated.h"
      },
      {
#include "mirror_generated.h"
      },
      {
#include "check_generated.h"
      },
      {
#include "sum_in_scratch_generated.h"
      },
      {
#include "last_argument_generated.h"
      },
  };
  std::vector<uint32_t> image;
  for (const std::vector<uint32_t>& module : modules) {
    image.push_back(module.size());
    image.insert(image.end(), module.begin(), module.end());
  }
  return image;
}

}  // namespace

bool is_subject(const std::string& spec) { return spec == "vulkan" || spec == "vulkan-staged"; }

std::optional<std::string> absence_of(const std::string& spec) try {
  if (!is_subject(spec)) return std::nullopt;
  const bool is_software = find_adapters(interposed_instance(Disguise::kNone))[0].is_software();
  if (spec == "vulkan" || is_software) return std::nullopt;
  return "only a software device can be disguised, and this machine has a card";
} catch (const Error& error) {
  return error.what();
}

std::unique_ptr<hal::Device> open_subject(const std::string& subject) {
  const Disguise disguise = subject == "vulkan" ? Disguise::kNone : Disguise::kDiscreteCard;
  return open_among(find_adapters(interposed_instance(disguise)), 0,
                    {.name = subject, .kind = "vulkan"});
}

hal::ExecutableSource spirv_test_kernels(const std::string& check_message) {
  static const std::vector<uint32_t> image = test_image();
  return {.image = std::as_bytes(std::span(image)),
          .kernels = {"add", "mirror", "check", "sum_in_scratch", "last_argument"},
          .checks = {check_message},
          .threads = {1, 1, kFullSubgroupThreads, 1, 1}};
}

}  // namespace plait::drivers::vulkan
