plait_test(codegen_test CUDA
  SOURCES attention_test.cc compensated_sums_test.cc kernels_test.cc math_test.cc nest_forms_test.cc
          streaming_test.cc tile_routine_test.cc
  LIBRARIES loaded_program)
plait_test(narrow_numbers_test CUDA
  SOURCES narrow_numbers_test.cc
  LIBRARIES loaded_program)
plait_test(schedules_test CUDA
  SOURCES random_kernel.cc schedules_test.cc
  LIBRARIES loaded_program)
