plait_library(plait_compiler_passes
  SOURCES assign_ownership.cc axis_order.cc cache.cc dataflow_order.cc form_dispatches.cc fuse.cc
          index_range.cc keep_state.cc lay_out.cc narrow_weights.cc normalise_attention.cc
          order_writes.cc outline.cc pack.cc share_parts.cc simplify.cc split_reductions.cc
          state_pairs.cc store_back.cc tabulate.cc trim.cc winograd.cc winograd_transforms.cc
          sharding/bind_weights.cc sharding/collectives.cc sharding/distribution.cc
          sharding/exchanges.cc sharding/expose_splits.cc sharding/handovers.cc
          sharding/ordered_ops.cc sharding/pace.cc sharding/part_axes.cc sharding/shard.cc
          sharding/shard_program.cc
  PUBLIC plait_compiler_codegen)
