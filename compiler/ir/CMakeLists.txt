plait_library(plait_compiler_ir
  SOURCES arithmetic.cc bounds.cc cases.cc collective.cc compute_op.cc constant_parser.cc control.cc
          dispatch.cc division.cc effects.cc element_stream.cc excerpt.cc expr.cc expr_parser.cc
          expr_printer.cc function_parser.cc identity.cc interpreter.cc interval.cc lexer.cc
          ordered_ops.cc polynomial.cc program.cc program_parser.cc program_printer.cc proof.cc
          rules.cc sharding.cc sharding_text.cc syntax.cc traversal.cc update.cc verifier.cc
  PUBLIC plait_base
  PRIVATE xxhash)
