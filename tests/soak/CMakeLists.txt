set(PLAIT_SOAK_MODULE "" CACHE FILEPATH "Without the compiler: another build's mixed.plait")
set(module ${PLAIT_SOAK_MODULE})
if(PLAIT_BUILD_COMPILER)
  set(module ${CMAKE_CURRENT_BINARY_DIR}/mixed.plait)
endif()

plait_library(soak_workload SOURCES workload.cc PUBLIC plait plait_base)
plait_expose_folder(soak_workload tests)
target_compile_definitions(soak_workload PUBLIC PLAIT_SOAK_MODULE="${module}")

add_executable(plait-soak client.cc main.cc usage.cc)
plait_build_by_folder(plait-soak)
target_link_libraries(plait-soak PRIVATE soak_workload plait_command_line ${CMAKE_DL_LIBS})
plait_brief_sanitizers(plait-soak)
set_target_properties(plait-soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_dependencies(plait-soak emulated_cuda)
add_test(NAME soak COMMAND ${PLAIT_EMULATED_CUDA_DIR}/with-emulated-cuda $<TARGET_FILE:plait-soak>
                           --duration=2s)

plait_test(stopping_test CUDA
  SOURCES each_step_test.cc waiting_test.cc
  LIBRARIES soak_workload ${CMAKE_DL_LIBS})

if(PLAIT_BUILD_COMPILER)
  add_custom_command(OUTPUT ${module}
    COMMAND plait-compile ${CMAKE_CURRENT_SOURCE_DIR}/mixed.pir -o ${module}
            --device=left=cpu+vulkan+cuda --device=right=cpu+vulkan+cuda
    DEPENDS plait-compile mixed.pir)
  add_custom_target(soak_module DEPENDS ${module})
  add_dependencies(plait-soak soak_module)
  add_dependencies(stopping_test soak_module)
elseif(NOT PLAIT_SOAK_MODULE)
  set_tests_properties(soak stopping_test PROPERTIES DISABLED ON)
endif()
