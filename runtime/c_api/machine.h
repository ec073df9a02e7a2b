// What this build can drive, and what it finds on this machine.
#pragma once

#include <span>
#include <string>

#include "drivers/registry.h"
#include "runtime/binding.h"
#include "runtime/info_list.h"

namespace plait::runtime {

class Machine : public plait_machine_info {
 public:
  Machine();

 private:
  class Driver : public plait_driver_info {
   public:
    Driver(std::string driver_kind, std::span<const drivers::PhysicalDevice> present);

   private:
    std::string kind_;
    std::string unavailable_;
    DeviceDescriptions devices_;
  };

  InfoList<plait_driver_info, Driver> drivers_;
};

}  // namespace plait::runtime
