// Devices of other ranks, and the queue operations that move bytes to and from them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/ref.h"
#include "drivers/mpi/transport.h"
#include "hal/device.h"
#include "hal/queue.h"

namespace plait::drivers::mpi {

// A device on which nothing happens, for the rank `info.stands_in_for`. Its buffers have sizes but
// no memory, it loads any code without reading it, and its command buffers end as they begin.
std::unique_ptr<hal::Device> open_stand_in(const hal::DeviceInfo& info, Ref<Transport> transport);

// In these two the submission's device is a stand-in, and the buffer is any of this rank's. A send
// meets that rank's receive with the same tag, which is below Transport::kTags. So two sends or two
// receives that have the same rank and tag must be ordered by their waits. Once one has started,
// only the end of the transport stops it.
void queue_send(const hal::Submission& submission, hal::Buffer& source, int64_t offset,
                int64_t bytes, int tag);
void queue_receive(const hal::Submission& submission, hal::Buffer& target, int64_t offset,
                   int64_t bytes, int tag);

}  // namespace plait::drivers::mpi
