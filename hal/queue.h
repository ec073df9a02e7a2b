// Queue operations: everything that a device can be asked to do.
//
// Each runs once all its waits are reached, and then signals. Nothing else orders them: not even
// two on one queue need run in the order of submission, so a consumer may be submitted first. If a
// wait fails, or the work does, the signals fail with that first cause. A failed wait is passed on
// at once, while the work behind the other waits may still be running.
//
// The functions are thread-safe and never wait, though a device with no threads does work that is
// ready before they return. They copy the lists that they are given, and keep buffers alive until
// just before the signals. Bad arguments throw, and then nothing is submitted or signalled.
#pragma once

#include <cstdint>
#include <functional>

#include "base/ref.h"
#include "hal/buffer.h"
#include "hal/command_buffer.h"
#include "hal/device.h"
#include "hal/observer.h"
#include "hal/semaphore.h"

namespace plait::hal {

class BlockingCall;
class Cancellation;

// A device, and the queues of it that may take the work. Bits past its last queue wrap around.
struct Affinity {
  Device* device = nullptr;
  uint64_t queues = ~uint64_t{0};
};

struct Submission {
  Affinity affinity;
  Timepoints waits;
  Timepoints signals;
  BlockingCall* call = nullptr;  // The blocking call that this is part of, if any.
  Observer* observer = nullptr;  // Retained, if given.
  const void* origin = nullptr;  // Only passed on to the observer.
  // Retained, if given: the group that this can be cancelled with.
  Cancellation* cancellation = nullptr;
  uint64_t serial = 0;  // Unless 0, what the observer knows it by, in place of its next serial.
};

// The device must reach every buffer that the commands use. A failed check in a kernel skips the
// remaining commands, and fails the signals with kFailedCheck and the check's message.
void queue_execute(const Submission& submission, CommandBuffer& commands,
                   const BindingTable& bindings = {});

// Copies between any two buffers, in ranges that do not overlap. The affinity's device does it if
// it can. Otherwise, or if that is null, the home of either buffer does, or else both, through host
// memory.
void queue_copy(const Submission& submission, Buffer& source, int64_t source_offset, Buffer& target,
                int64_t target_offset, int64_t bytes);

// A buffer that can be bound at once, but takes its memory only when the waits are reached. Work
// that uses it must wait for the signals, which fail if the memory is not to be had.
Ref<Buffer> queue_allocate(const Submission& submission, int64_t bytes);

// Takes back the memory of an allocated buffer, whoever still holds a reference. The waits must
// cover all work that uses it. Later work that uses it fails.
void queue_free(const Submission& submission, Buffer& buffer);

// Calls `function`, occupying a queue meanwhile. What it throws fails the signals.
void queue_call(const Submission& submission, std::function<void()> function);

// Only waits and signals.
void queue_barrier(const Submission& submission);

}  // namespace plait::hal
