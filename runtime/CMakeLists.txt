add_subdirectory(trace)

plait_library(plait_runtime
  SOURCES binding.cc context.cc host_function.cc linking.cc parameters.cc program.cc reporter.cc
          tensor.cc tensor_handle.cc timeline.cc
          c_api/contexts.cc c_api/cuda_stream.cc c_api/dlpack.cc c_api/fences.cc c_api/machine.cc
          c_api/modules.cc c_api/tensors.cc
          call/budget_line.cc call/call.cc call/call_memory.cc call/call_stack.cc
          call/input_check.cc call/lending.cc call/watch.cc
          imports/collective_imports.cc imports/hal_host.cc imports/hal_imports.cc
          imports/state_imports.cc imports/weight_imports.cc
          job/job.cc job/relay.cc job/shared_call.cc
          state/state.cc state/state_access.cc state/state_pieces.cc
  PRIVATE plait_drivers plait_hal plait_trace plait_vm)
target_include_directories(plait_runtime PUBLIC include)
# Every call passes through all these folders, so they compile as one unit, which inlines across them.
set_target_properties(plait_runtime PROPERTIES UNITY_BUILD_MODE BATCH UNITY_BUILD_BATCH_SIZE 0)

include(${PROJECT_SOURCE_DIR}/cmake/Dlpack.cmake)
if(PLAIT_DLPACK_HEADERS)
  target_include_directories(plait_runtime SYSTEM PRIVATE ${PLAIT_DLPACK_HEADERS})
  target_compile_definitions(plait_runtime PRIVATE PLAIT_HAS_DLPACK)
endif()
