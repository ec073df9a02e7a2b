# What scripts/test-sanitized needs beside the ordinary tests.
if(NOT PLAIT_SANITIZER OR NOT PLAIT_BUILD_COMPILER)
  return()
endif()

foreach(tool plait-benchmark-module plait-calibrate plait-compile plait-opt plait-run-module)
  plait_brief_sanitizers(${tool})
endforeach()

find_package(Python REQUIRED COMPONENTS Development.Embed)
add_executable(sanitized_python python.c)
target_link_libraries(sanitized_python PRIVATE Python::Python)
plait_brief_sanitizers(sanitized_python)
set_target_properties(sanitized_python PROPERTIES
  OUTPUT_NAME python
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-venv/bin)
