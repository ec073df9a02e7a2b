plait_test(compiler_ir_test
  SOURCES folding_test.cc interpreter_test.cc simplifier_test.cc text_test.cc verifier_test.cc
          ordered_ops_test.cc
  LIBRARIES plait_compiler_testing)
