plait_library(plait_runtime
  SOURCES binding.cc c_api.cc call.cc call_stack.cc context.cc hal_imports.cc host_function.cc
          input_check.cc linking.cc
          machine.cc parameters.cc program.cc reporter.cc tensor.cc tensor_handle.cc timeline.cc
          state.cc state_imports.cc watch.cc
  PRIVATE plait_drivers plait_hal plait_vm)
target_include_directories(plait_runtime PUBLIC include)
