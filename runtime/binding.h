// The physical devices behind a program's logical ones.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/device_spec.h"
#include "base/ref.h"
#include "hal/device.h"
#include "hal/fence.h"
#include "runtime/info_list.h"
#include "runtime/job/job.h"
#include "runtime/program.h"

namespace plait::runtime {

class DeviceDescription : public plait_device_info {
 public:
  DeviceDescription(std::string logical_name, std::string selector, std::string text,
                    const plait_device_info& numbers);

 private:
  std::string name_;
  std::string spec_;
  std::string description_;
};
using DeviceDescriptions = InfoList<plait_device_info, DeviceDescription>;

// Open devices, and the pools that their work draws on. It is counted apart from its context, so a
// result in a device's own memory keeps the device open but not the weights loaded. Thread-safe.
class Binding final : public Object {
 public:
  // One for each program. Logical devices that have the same name and a kind in common are one
  // device. The last binding has them all: its own first, and then the others in order. `overrides`
  // is empty, or has a spec for each of those. Throws if a device is absent or cannot run its code.
  // With a `job`, only this rank's are opened.
  static std::vector<Ref<Binding>> bind(std::span<const Ref<Program>> programs,
                                        std::span<const DeviceSpec> overrides, Job* job);
  explicit Binding(Job* job)
      : job_(job),
        host_buffers_(job != nullptr ? job->host_buffers() : hal::BufferPool::for_host()) {}

  // A binding of `program` to these of this one's devices. Throws if one cannot run its code.
  Ref<Binding> select(std::span<const size_t> places, const Program& program) const;
  // The index of one of its devices.
  size_t place_of(const hal::Device* device) const;
  // That of the device which allocated the buffer, or kHostDevice if it is none of these.
  int64_t holder_of(const hal::Buffer& buffer) const;
  // The device at `index`, or the first for kHostDevice. If that is not on the rank that has the
  // buffer, one that is.
  hal::Device& device_near(int64_t index, const hal::Buffer& buffer) const;
  // Null in a context of one process.
  Job* job() const { return job_.get(); }

  // These take a logical device's index or kHostDevice, which gives a null device, and throw on
  // anything else.
  hal::Device* device(int64_t index) const;
  Ref<hal::Buffer> allocate(int64_t index, int64_t bytes) const;
  // Whether it reaches the buffer, and `offset` in that is as aligned as its kernels need.
  bool reads_in_place(int64_t index, const hal::Buffer& buffer, int64_t offset) const;
  // Which of the program's executables was chosen for it. Throws if it has none.
  uint32_t executable(int64_t index) const;

  const hal::TimelinePool& timelines() const { return timelines_; }
  const DeviceDescriptions& descriptions() const { return descriptions_; }

 private:
  void add(std::shared_ptr<hal::Device> device, const DeviceSpec& spec,
           const schema::ProgramT& program);

  hal::TimelinePool timelines_;
  Ref<Job> job_;
  Ref<hal::BufferPool> host_buffers_;
  DeviceDescriptions descriptions_;
  std::vector<std::shared_ptr<hal::Device>> devices_;
  // For each device.
  std::vector<std::optional<uint32_t>> executables_;
  std::vector<uint64_t> alignments_;
};

hal::ExecutableTarget target_of(const schema::ExecutableT& executable);

}  // namespace plait::runtime
