add_subdirectory(ptx)

configure_file(with-emulated-cuda ${PLAIT_EMULATED_CUDA_DIR}/with-emulated-cuda COPYONLY)
if(NOT TARGET cuda_headers)
  add_custom_target(emulated_cuda)
  return()
endif()

add_library(emulated_cuda SHARED
  allocations.cc contexts.cc control.cc entry_points.cc graphs.cc kernels.cc machine.cc streams.cc)
plait_expose_folder(emulated_cuda tests)
target_link_libraries(emulated_cuda PRIVATE cuda_headers ptx_interpreter)
# One file and no links, so that it can be copied, and nothing can be linked against it by mistake.
set_target_properties(emulated_cuda PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PLAIT_EMULATED_CUDA_DIR})

# Under a name of its own, so that it hides no real NCCL from other libraries in a process.
add_library(emulated_nccl MODULE nccl.cc)
plait_expose_folder(emulated_nccl tests)
target_link_libraries(emulated_nccl PRIVATE cuda_headers plait_drivers)
target_link_options(emulated_nccl PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(emulated_nccl PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PLAIT_EMULATED_CUDA_DIR})
# As in the real library, functions bear no mark of their type. Plait passes its enums as ints.
target_compile_options(emulated_nccl PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
add_dependencies(emulated_cuda emulated_nccl)

find_path(PLAIT_NCCL_HEADERS nccl.h HINTS ${PLAIT_CUDA_HEADERS} DOC "The folder of nccl.h, for tests")
if(PLAIT_NCCL_HEADERS AND EXISTS ${PLAIT_CUDA_HEADERS}/crt/host_config.h)
  target_include_directories(emulated_nccl SYSTEM PRIVATE ${PLAIT_NCCL_HEADERS})
  target_compile_definitions(emulated_nccl PRIVATE PLAIT_HAS_NCCL_HEADER)
endif()

find_package(nlohmann_json REQUIRED)
plait_test(emulated_cuda_test CUDA
  SOURCES strictness_test.cc
  LIBRARIES cuda_headers nlohmann_json::nlohmann_json plait_drivers ${CMAKE_DL_LIBS})
