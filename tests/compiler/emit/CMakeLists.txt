plait_library(loaded_program
  SOURCES loaded_program.cc
  PUBLIC plait_compiler plait_compiler_codegen plait_compiler_testing plait_invocation GTest::gtest
  PRIVATE plait_drivers)

plait_test(emit_test
  SOURCES devices_test.cc dimension_code_test.cc module_test.cc
          overlap_test.cc parameters_test.cc
  LIBRARIES loaded_program plait_compiler_emit)

plait_test(control_test CUDA
  SOURCES control_test.cc
  LIBRARIES loaded_program plait_compiler_import)
