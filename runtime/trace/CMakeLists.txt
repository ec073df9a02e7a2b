# It knows only the C API, so the tools link it too.
plait_library(plait_trace SOURCES recording.cc trace.cc PUBLIC plait_base)
target_include_directories(plait_trace PUBLIC ../include)
