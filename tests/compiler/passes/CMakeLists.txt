plait_test(passes_test
  SOURCES narrow_weights_test.cc order_writes_test.cc passes_test.cc shard_test.cc
  LIBRARIES plait_compiler plait_compiler_passes)
target_compile_definitions(passes_test PRIVATE PLAIT_PASS_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases")
