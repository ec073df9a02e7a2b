plait_library(plait_runtime
  SOURCES binding.cc c_api.cc call.cc call_stack.cc context.cc hal_imports.cc host_function.cc
          input_check.cc linking.cc
          machine.cc parameters.cc program.cc reporter.cc tensor.cc tensor_handle.cc timeline.cc
          state.cc state_imports.cc watch.cc
  PRIVATE plait_drivers plait_hal plait_vm)
target_include_directories(plait_runtime PUBLIC include)

# The same code as a shared library, which shows nothing but the C API.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(plait SHARED $<TARGET_OBJECTS:plait_runtime>)
target_include_directories(plait PUBLIC include)
target_link_libraries(plait PRIVATE plait_drivers plait_hal plait_vm)
target_link_options(plait PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)
set_target_properties(plait PROPERTIES
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})
