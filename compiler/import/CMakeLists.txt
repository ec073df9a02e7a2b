find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

plait_library(plait_compiler_import
  SOURCES mlir_describe.cc mlir_import.cc onnx_describe.cc onnx_import.cc
          compose/attention.cc compose/axis_list.cc compose/builder.cc compose/contractions.cc
          compose/control.cc compose/determinant.cc compose/dimensions.cc compose/elementwise.cc
          compose/extents.cc compose/formulas.cc compose/fourier.cc compose/gather.cc
          compose/gguf_blocks.cc compose/grid_sample.cc compose/integer_products.cc
          compose/load_resolver.cc compose/packed_product.cc compose/quantisation.cc
          compose/random.cc compose/reductions.cc compose/regions.cc compose/resample.cc
          compose/selection.cc compose/sequence.cc compose/sharded.cc compose/size_limits.cc
          compose/sorting.cc compose/suppression.cc compose/updates.cc compose/value.cc
          compose/views.cc compose/windows.cc
          mlir/arith.cc mlir/crossing.cc mlir/functions.cc mlir/linalg.cc mlir/math.cc mlir/scf.cc
          mlir/shard.cc mlir/source.cc mlir/structured.cc mlir/tensor.cc mlir/translator.cc
          onnx/census.cc onnx/external_path.cc onnx/extra_outputs.cc onnx/inlined_size.cc
          onnx/model.cc onnx/node.cc onnx/operators.cc onnx/scope.cc onnx/sharding_spec.cc
          onnx/signature.cc onnx/weights.cc
          onnx/microsoft/attention.cc onnx/microsoft/fused.cc onnx/microsoft/microsoft.cc
          onnx/microsoft/quantised.cc
          onnx/operators/containers.cc onnx/operators/control_flow.cc
          onnx/operators/dequantised_products.cc onnx/operators/detection.cc onnx/operators/image.cc
          onnx/operators/indexing.cc onnx/operators/linear.cc onnx/operators/linear_attention.cc
          onnx/operators/math.cc onnx/operators/normalisation.cc onnx/operators/packing.cc
          onnx/operators/quantised.cc onnx/operators/random.cc onnx/operators/recurrent.cc
          onnx/operators/reduction.cc onnx/operators/scattering.cc onnx/operators/selection.cc
          onnx/operators/shapes.cc onnx/operators/signal.cc onnx/operators/transformer.cc
          onnx/operators/window_attributes.cc
  PUBLIC plait_compiler_ir
  PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(plait_compiler_import SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

add_subdirectory(mlir/plugin)
