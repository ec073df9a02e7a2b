find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_library(PLAIT_LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(PLAIT_LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_package(SPIRV-Tools-opt REQUIRED CONFIG)
find_package(glslang REQUIRED CONFIG)

plait_library(plait_compiler_codegen
  SOURCES attention.cc choices.cc compensated_sums.cc contraction.cc cpu_target.cc
          dispatch_form.cc executable.cc half_floats.cc kernel.cc kernel_builder.cc math.cc nest.cc
          sort_rows.cc storage_types.cc twins.cc
          cpu/lower_attention.cc cpu/lower_cases.cc cpu/lower_contraction.cc cpu/lower_dispatch.cc
          cpu/lower_nest.cc cpu/lower_sort.cc cpu/lower_transpose.cc cpu/lower_window.cc
          cpu/masked_keys.cc cpu/polling.cc cpu/schedule.cc cpu/schedule_space.cc
          cpu/shape_variants.cc cpu/shared_parts.cc cpu/streaming.cc cpu/tile_routine.cc
          gpu/attention_tiles.cc gpu/columns.cc gpu/lower_dispatch.cc gpu/merges.cc gpu/quads.cc
          gpu/rows.cc gpu/series.cc gpu/tiles.cc gpu/transpose.cc gpu/workgroup.cc
          llvm/arithmetic.cc llvm/backend.cc llvm/emitter.cc llvm/expressions.cc llvm/linker.cc
          llvm/narrow_products.cc llvm/shuffles.cc
          spirv/glsl.cc spirv/glsl_operations.cc spirv/glslang.cc
  PUBLIC plait_compiler_ir
  PRIVATE ${PLAIT_LLD_ELF} ${PLAIT_LLD_COMMON} LLVM z zstd Threads::Threads xxhash
          glslang::SPIRV glslang::glslang glslang::glslang-default-resource-limits)
target_include_directories(plait_compiler_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
