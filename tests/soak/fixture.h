// The workload in tests, on each of several pairs of devices.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/soak/workload.h"

namespace plait::soak {

using Specs = std::vector<std::string>;

class WithModule : public testing::Test {
 protected:
  const Module module_{std::string(PLAIT_SOAK_MODULE)};
};

class OnDevices : public WithModule, public testing::WithParamInterface<Specs> {
 protected:
  void SetUp() override {
    if (!are_present(GetParam())) GTEST_SKIP() << "this machine lacks one of the devices";
  }
};

inline Numbers numbers_in(const Tensor& tensor) { return tensor.to_vector<int64_t>(); }

// What `action` throws, or else an exception with PLAIT_OK.
template <typename Action>
Exception outcome_of(Action action) {
  try {
    action();
  } catch (const Exception& error) {
    return error;
  }
  return {PLAIT_OK, ""};
}

}  // namespace plait::soak
