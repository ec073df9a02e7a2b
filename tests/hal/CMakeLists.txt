add_library(hal_test_kernels MODULE kernels.cc)
set_target_properties(hal_test_kernels PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

add_library(hal_test_rig STATIC imitation_card.cc rig.cc)
plait_expose_folder(hal_test_rig tests)
target_link_libraries(hal_test_rig
  PUBLIC plait_drivers cuda_test_subjects vulkan_test_subjects GTest::gmock)
target_compile_options(hal_test_rig PRIVATE -O0)
target_compile_definitions(hal_test_rig PRIVATE
  PLAIT_TEST_KERNELS="$<TARGET_FILE:hal_test_kernels>")
add_dependencies(hal_test_rig hal_test_kernels)

plait_test(hal_test
  SOURCES buffer_test.cc channel_test.cc command_buffer_test.cc reduction_test.cc scheduler_test.cc
          semaphore_test.cc wrappers_test.cc
  LIBRARIES hal_test_rig)
plait_test(conformance_test CUDA
  SOURCES collective_conformance.cc command_conformance.cc conformance.cc pair_conformance.cc
          queue_conformance.cc team.cc
  LIBRARIES hal_test_rig mpi_test_ranks)
# The GPU check bundle links the rest with a list of devices of its own in place of this one.
set_source_files_properties(conformance.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(TARGET cuda_headers)
  target_compile_definitions(conformance_test PRIVATE
    PLAIT_EMULATED_NCCL="${PLAIT_EMULATED_CUDA_DIR}/libemulated_nccl.so")
endif()

find_program(PLAIT_MPIRUN mpirun.openmpi DOC "Open MPI's launcher, for the tests")
if(NOT TARGET plait-mpi OR NOT PLAIT_MPIRUN)
  set(no_ranks "Open MPI was not found, or the plug-in is left out")
else()
  add_dependencies(conformance_test plait-mpi)
endif()
foreach(ranks 2 3 4)
  set(name conformance_test_on_${ranks}_ranks)
  if(no_ranks)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${no_ranks}")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
    continue()
  endif()
  add_test(NAME ${name}
    COMMAND ${PLAIT_EMULATED_CUDA_DIR}/with-emulated-cuda ${PLAIT_MPIRUN} --allow-run-as-root
            --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader -n ${ranks}
            $<TARGET_FILE:conformance_test> --gtest_filter=CollectiveConformance.* --gtest_brief=1)
  # Open MPI keeps much of what it allocates.
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
    ENVIRONMENT "PLAIT_MPI_PLUGIN=$<TARGET_FILE:plait-mpi>;LSAN_OPTIONS=detect_leaks=0")
endforeach()
