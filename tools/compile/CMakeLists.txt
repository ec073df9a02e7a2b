plait_library(plait_compiler_flags
  SOURCES compiler_flags.cc progress_line.cc software_devices.cc
  PUBLIC plait_command_line plait_compiler Threads::Threads
  PRIVATE plait)

add_executable(plait-compile main.cc)
target_link_libraries(plait-compile PRIVATE plait_compiler_flags plait_tune)
