plait_library(plait_calibration
  SOURCES calibrate.cc probes.cc
  PUBLIC plait_compiler plait_invocation)

add_executable(plait-calibrate main.cc)
target_link_libraries(plait-calibrate PRIVATE plait_calibration)
