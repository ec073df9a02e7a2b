// A channel among the CUDA cards of one process, through NCCL.
#pragma once

#include <span>
#include <vector>

#include "base/ref.h"
#include "hal/channel.h"
#include "hal/device.h"

namespace plait::drivers::cuda {

// One end for each device, and no two of those may be the same card. Throws kNotFound without NCCL.
//
// NCCL chooses the order and the precision of a reduction, so the bits may differ from those of
// other channels. Reductions of i1 and 16-bit integers, which it lacks, go through the host. So do
// the minimum and maximum of floats, as it makes no promise for NaN. After an error of NCCL or of a
// card, all that NCCL would carry fails.
std::vector<Ref<hal::Channel>> open_channel(std::span<hal::Device* const> devices,
                                            const char* library = "libnccl.so.2");

}  // namespace plait::drivers::cuda
