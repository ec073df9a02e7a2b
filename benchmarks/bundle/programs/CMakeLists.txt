# The programs that only the GPU check bundle runs.
plait_library(plait_bound_module SOURCES bound_module.cc PUBLIC plait_invocation)

add_executable(plait-replay replay.cc)
target_link_libraries(plait-replay PRIVATE plait_bound_module)

add_executable(plait-time-kernel time_kernel.cc)
target_link_libraries(plait-time-kernel PRIVATE plait_bound_module plait_drivers)

set_target_properties(plait-replay plait-time-kernel PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

# The tests' rig names its kernels by their path in the build tree. This copy names them from the
# bundle's folder, and comes before the original when a test is linked again.
add_library(bundled_rig OBJECT ${PROJECT_SOURCE_DIR}/tests/hal/rig.cc)
target_link_libraries(bundled_rig PUBLIC hal_test_rig)
target_compile_options(bundled_rig PRIVATE -O0)
target_compile_definitions(bundled_rig PRIVATE
  PLAIT_TEST_KERNELS="lib/$<TARGET_FILE_NAME:hal_test_kernels>")

add_custom_target(bundle_programs)
add_dependencies(bundle_programs plait-replay plait-time-kernel plait-run-module
  plait-benchmark-module hal_test_kernels runtime_test_kernels emulated_cuda)

foreach(test conformance_test cuda_driver_test vulkan_driver_test)
  if(NOT TARGET ${test})
    continue()
  endif()
  add_executable(bundled_${test} "$<FILTER:$<TARGET_OBJECTS:${test}>,EXCLUDE,/conformance[.]cc>")
  target_link_libraries(bundled_${test} PRIVATE
    bundled_rig $<TARGET_PROPERTY:${test},LINK_LIBRARIES>)
  set_target_properties(bundled_${test} PROPERTIES
    LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  add_dependencies(bundle_programs bundled_${test})
endforeach()
target_sources(bundled_conformance_test PRIVATE subjects.cc)
set_source_files_properties(subjects.cc PROPERTIES COMPILE_OPTIONS -O0)

# The application's CUDA streams, and DLPack. Their tests' client is built again as the rig is.
if(TARGET runtime_exchange_test AND TARGET cuda_headers)
  get_target_property(client_sources runtime_test_client SOURCES)
  list(TRANSFORM client_sources PREPEND ${PROJECT_SOURCE_DIR}/tests/runtime/)
  add_executable(bundled_exchange_test $<TARGET_OBJECTS:runtime_exchange_test> ${client_sources})
  target_link_libraries(bundled_exchange_test PRIVATE
    $<TARGET_PROPERTY:runtime_exchange_test,LINK_LIBRARIES>)
  target_compile_options(bundled_exchange_test PRIVATE -O0)
  target_compile_definitions(bundled_exchange_test PRIVATE
    PLAIT_TEST_KERNELS="lib/$<TARGET_FILE_NAME:runtime_test_kernels>")
  set_target_properties(bundled_exchange_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  add_dependencies(bundle_programs bundled_exchange_test)
endif()
