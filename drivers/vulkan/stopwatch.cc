#include "drivers/vulkan/stopwatch.h"

#include <algorithm>
#include <chrono>

#include "hal/sanitizers.h"

PLAIT_IF_TSAN(extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
              extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);)

namespace plait::drivers::vulkan {
namespace {

using hal::Clock;

// One moment on both clocks.
struct Calibration {
  uint64_t ticks;
  Clock::time_point time;
};

Calibration calibrate(const LogicalDevice& device) {
  constexpr VkStructureType kType = VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT;
  const VkCalibratedTimestampInfoEXT clocks[] = {
      {kType, nullptr, VK_TIME_DOMAIN_DEVICE_EXT},
      {kType, nullptr, VK_TIME_DOMAIN_CLOCK_MONOTONIC_EXT}};  // That of steady_clock.
  uint64_t readings[2] = {};
  uint64_t deviation = 0;
  device.require(
      device.vkGetCalibratedTimestampsEXT(device.handle(), 2, clocks, readings, &deviation),
      "read the device's clock");
  return {readings[0], Clock::time_point(std::chrono::nanoseconds(readings[1]))};
}

}  // namespace

Stopwatch::Stopwatch(const LogicalDevice& device, VkCommandBuffer commands, uint32_t marks)
    : device_(device), commands_(commands) {
  if (device.adapter().timestamp_bits == 0) return;
  const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                      .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                      .queryCount = marks};
  pool_ =
      device.create(device.vkCreateQueryPool, device.vkDestroyQueryPool, info, "create timestamps");
  device.vkCmdResetQueryPool(commands, *pool_, 0, marks);
}

void Stopwatch::mark() {
  if (pool_) {
    device_.vkCmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, *pool_, marks_);
  }
  ++marks_;
}

std::vector<Clock::time_point> Stopwatch::read(Clock::time_point submitted) const {
  const Clock::time_point now = Clock::now();
  std::vector<Clock::time_point> times(marks_, submitted);
  times.back() = now;
  if (!pool_) return times;

  std::vector<uint64_t> ticks(marks_);
  // Lavapipe may free a fence of its own here, ordered by a count that ThreadSanitizer cannot see.
  PLAIT_IF_TSAN(AnnotateIgnoreWritesBegin(__FILE__, __LINE__));
  const VkResult result =
      device_.vkGetQueryPoolResults(device_.handle(), *pool_, 0, marks_, marks_ * sizeof(uint64_t),
                                    ticks.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT);
  PLAIT_IF_TSAN(AnnotateIgnoreWritesEnd(__FILE__, __LINE__));
  device_.require(result, "read timestamps");
  const Adapter& adapter = device_.adapter();
  const Calibration anchor =
      adapter.calibrates_timestamps ? calibrate(device_) : Calibration{ticks.back(), now};
  const uint64_t valid = UINT64_MAX >> (64 - adapter.timestamp_bits);
  const std::chrono::duration<double, std::nano> tick(adapter.properties.limits.timestampPeriod);
  Clock::time_point earliest = submitted;
  for (size_t index = 0; index < marks_; ++index) {
    const auto age = std::min<decltype(tick * 1)>(
        tick * static_cast<double>((anchor.ticks - ticks[index]) & valid), anchor.time - submitted);
    earliest = times[index] =
        std::clamp(anchor.time - std::chrono::duration_cast<Clock::duration>(age), earliest, now);
  }
  return times;
}

}  // namespace plait::drivers::vulkan
