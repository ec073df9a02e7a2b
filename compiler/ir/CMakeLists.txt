plait_library(plait_compiler_ir
  SOURCES arithmetic.cc control.cc dispatch.cc effects.cc division.cc element_stream.cc excerpt.cc
          expr.cc expr_parser.cc
          expr_printer.cc identity.cc interpreter.cc interval.cc lexer.cc polynomial.cc program.cc
          program_parser.cc program_printer.cc proof.cc rules.cc syntax.cc traversal.cc verifier.cc
          ordered_ops.cc update.cc
  PUBLIC plait_base
  PRIVATE xxhash)
