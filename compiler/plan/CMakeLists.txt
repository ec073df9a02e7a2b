plait_library(plait_compiler_plan
  SOURCES carry_over.cc drawing.cc obey.cc pattern.cc plan.cc report.cc shardings.cc summary.cc
  PUBLIC plait_compiler_schedule)
