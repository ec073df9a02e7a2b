plait_library(plait_tune
  SOURCES search.cc timed_module.cc tune_flags.cc tuner.cc tuning_file.cc
  PUBLIC plait_compiler plait_invocation)
