plait_library(plait_compiler_passes
  SOURCES assign_ownership.cc axis_order.cc form_dispatches.cc fuse.cc lay_out.cc outline.cc pack.cc simplify.cc
          order_writes.cc split_reductions.cc store_back.cc
          cache.cc keep_state.cc state_pairs.cc
  PUBLIC plait_compiler_codegen)
