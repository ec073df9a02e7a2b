# The sweep links the archive that applications do, with its calls of these functions turned into
# calls of faulty_NAME. So the library needs no hooks, and nobody else's calls are touched.
set(stood_in_for access close dlerror dlopen dlsym eventfd fcntl fstat link linkat memfd_create mmap
                 munmap open rename write)
# The library calls none of these. One that it comes to call will not link until it has a stand-in.
set(uncalled aligned_alloc calloc fopen fsync malloc posix_memalign pread pwrite read
             realloc)
set(renamings ${stood_in_for} ${uncalled})
list(TRANSFORM renamings REPLACE ".+" "--redefine-sym=\\0=faulty_\\0")
set(archive ${CMAKE_CURRENT_BINARY_DIR}/libplait_faulty.a)
add_custom_command(OUTPUT ${archive}
  COMMAND ${CMAKE_OBJCOPY} ${renamings} $<TARGET_FILE:plait_static> ${archive}
  DEPENDS plait_static VERBATIM)

plait_test(fault_sweep_test CUDA
  SOURCES cuda_calls.cc injector.cc modules.cc stage.cc sweep.cc sweep_test.cc system_calls.cc
          vulkan_calls.cc ${archive}
  LIBRARIES ${archive} hal_test_rig plait_vm)
target_include_directories(fault_sweep_test PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
if(EXISTS /dev/shm)  # Replacing a file on a disk takes several times as long as a run.
  set_tests_properties(fault_sweep_test PROPERTIES ENVIRONMENT TEST_TMPDIR=/dev/shm/)
endif()
if(TARGET cuda_headers)
  target_link_libraries(fault_sweep_test PRIVATE cuda_headers)
  target_compile_definitions(fault_sweep_test PRIVATE PLAIT_HAS_CUDA)
endif()
if(PLAIT_DLPACK_HEADERS)
  target_include_directories(fault_sweep_test SYSTEM PRIVATE ${PLAIT_DLPACK_HEADERS})
  target_compile_definitions(fault_sweep_test PRIVATE PLAIT_HAS_DLPACK)
endif()
# The sweep has an operator new of its own, and ThreadSanitizer's would clash with it.
if(PLAIT_SANITIZER MATCHES thread AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  target_link_options(fault_sweep_test PRIVATE -fno-sanitize-link-c++-runtime)
endif()

# For tests/tools/test_file_faults.py to preload into the tools.
add_library(file_faults MODULE file_faults.c)
set_target_properties(file_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
