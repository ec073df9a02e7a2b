find_package(nlohmann_json REQUIRED)
plait_library(plait_invocation
  SOURCES arguments.cc dispatch_log.cc interruption.cc invocation.cc invocation_flags.cc
          time_profile.cc
  PUBLIC plait plait_command_line plait_trace plait_values
  PRIVATE nlohmann_json::nlohmann_json)
