find_package(CLI11 REQUIRED)
plait_library(plait_command_line
  SOURCES ample_stack.cc command_line.cc flag_file.cc output_paths.cc text_lines.cc
  PUBLIC plait_base
  PRIVATE CLI11::CLI11)
