# Like the compiler's output, the kernels have no undefined symbols.
add_library(runtime_test_kernels MODULE kernels.c)
target_compile_options(runtime_test_kernels PRIVATE -fno-sanitize=all)
target_link_options(runtime_test_kernels PRIVATE -nostdlib -fno-sanitize=all)
set_target_properties(runtime_test_kernels PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

plait_library(runtime_test_client SOURCES client.cc modules.cc PUBLIC plait plait_vm)
add_dependencies(runtime_test_client runtime_test_kernels)
target_compile_options(runtime_test_client PRIVATE -O0)
target_compile_definitions(runtime_test_client
  PRIVATE PLAIT_TEST_KERNELS="$<TARGET_FILE:runtime_test_kernels>"
  PUBLIC PLAIT_TEST_ARCHITECTURE="${CMAKE_SYSTEM_PROCESSOR}")

plait_test(runtime_test
  SOURCES call_test.cc context_test.cc fence_test.cc hal_imports_test.cc notify_test.cc
          sample_test.cc tensor_test.cc threads_test.cc
  LIBRARIES runtime_test_client)
add_dependencies(runtime_test embed_c)
target_compile_definitions(runtime_test PRIVATE PLAIT_EMBED_C="$<TARGET_FILE:embed_c>")

plait_test(runtime_context_test
  SOURCES budget_test.cc collective_test.cc format_test.cc linking_test.cc parameters_test.cc
          state_test.cc
  LIBRARIES runtime_test_client)

plait_test(runtime_cancel_test CUDA
  SOURCES cancel_gpu_test.cc cancel_test.cc
  LIBRARIES runtime_test_client ${CMAKE_DL_LIBS})
if(TARGET cuda_headers)
  target_compile_definitions(runtime_cancel_test PRIVATE PLAIT_HAS_EMULATED_CUDA)
endif()

if(PLAIT_DLPACK_HEADERS)
  plait_test(runtime_exchange_test CUDA SOURCES dlpack_test.cc LIBRARIES runtime_test_client)
  target_include_directories(runtime_exchange_test SYSTEM PRIVATE ${PLAIT_DLPACK_HEADERS})
  if(TARGET cuda_headers)
    target_sources(runtime_exchange_test PRIVATE cuda_test.cc)
    target_link_libraries(runtime_exchange_test PRIVATE cuda_headers plait_drivers)
  endif()
endif()

# By itself this program skips its tests. They run on two ranks.
plait_test(runtime_job_test SOURCES job_test.cc LIBRARIES runtime_test_client)
find_program(PLAIT_MPIRUN mpirun.openmpi DOC "Open MPI's launcher, for the tests")
# Open MPI keeps much of what it allocates.
if(TARGET plait-mpi AND PLAIT_MPIRUN)
  add_test(NAME runtime_job_test_on_2_ranks
    COMMAND ${PLAIT_MPIRUN} --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1
            --mca btl self,vader -n 2 $<TARGET_FILE:runtime_job_test> --gtest_brief=1)
  set_tests_properties(runtime_job_test_on_2_ranks PROPERTIES
    TIMEOUT 600 ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
endif()

# Sanitizers have their own malloc, their own use for memory, and locks that fork leaves held.
if(NOT PLAIT_SANITIZER)
  plait_test(runtime_fork_test CUDA SOURCES fork_test.cc LIBRARIES runtime_test_client)
  plait_test(runtime_fall_back_test CUDA SOURCES fall_back_test.cc LIBRARIES runtime_test_client)
  plait_test(runtime_memory_test SOURCES memory_test.cc
    LIBRARIES allocation_count runtime_test_client)
endif()

add_test(NAME runtime_exports_test
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:plait>
          -DHEADER=${PROJECT_SOURCE_DIR}/runtime/include/plait/plait.h
          -P ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.cmake)
