# The two kinds of target that the project builds.

# Makes `#include "FOLDER/…"` work for whatever links `target`, and for nothing else. The source
# root is never on an include path, so including a layer that is not linked fails to compile.
function(plait_expose_folder target folder)
  string(REPLACE "/" "_" flat ${folder})
  set(root ${PROJECT_BINARY_DIR}/layers/${flat})
  get_filename_component(parent ${root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# Compiles the target's C++ files a folder at a time. Most of the work is in the headers that they
# share, so a cold build takes less than half as long.
function(plait_build_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PLAIT_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source ${sources})
    get_filename_component(folder ${source} DIRECTORY)
    string(MAKE_C_IDENTIFIER "${target}/${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

option(PLAIT_COVERAGE "Count the lines of the runtime that run (needs Clang)" OFF)

# plait_library(NAME SOURCES … [PUBLIC …] [PRIVATE …]): the static library of the current folder.
function(plait_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(${name} STATIC ${arg_SOURCES})
  plait_build_by_folder(${name})
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  plait_expose_folder(${name} ${folder})
  if(PLAIT_COVERAGE AND folder MATCHES "^(hal|drivers|vm|runtime)")
    target_compile_options(${name} PRIVATE
      -O1 -fprofile-instr-generate -fprofile-update=atomic -fcoverage-mapping)
    target_link_options(${name} INTERFACE -fprofile-instr-generate)
  endif()
endfunction()

# For every program that the tests run.
function(plait_brief_sanitizers target)
  if(PLAIT_SANITIZER)
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests/sanitized/other_libraries.cc)
  endif()
endfunction()

set(PLAIT_EMULATED_CUDA_DIR ${PROJECT_BINARY_DIR}/emulated-cuda)

# plait_test(NAME [CUDA] SOURCES … LIBRARIES …): one GoogleTest program, run by CTest. With CUDA, it
# runs on the emulated libcuda, unless PLAIT_REAL_CUDA is set in the environment.
function(plait_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CUDA" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  plait_build_by_folder(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  plait_brief_sanitizers(${name})
  plait_expose_folder(${name} tests)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  set(launcher)
  if(arg_CUDA)
    add_dependencies(${name} emulated_cuda)
    set(launcher ${PLAIT_EMULATED_CUDA_DIR}/with-emulated-cuda)
  endif()
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()
