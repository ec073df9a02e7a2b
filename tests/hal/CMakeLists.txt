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
  LIBRARIES hal_test_rig)
if(TARGET cuda_headers)
  target_compile_definitions(conformance_test PRIVATE
    PLAIT_EMULATED_NCCL="${PLAIT_EMULATED_CUDA_DIR}/libemulated_nccl.so")
endif()

# Open MPI is not built for the sanitizers, and keeps much of what it allocates.
find_program(PLAIT_MPIRUN mpirun.openmpi DOC "Open MPI's launcher, for the tests")
if(TARGET plait-mpi AND PLAIT_MPIRUN AND NOT PLAIT_SANITIZER)
  add_dependencies(conformance_test plait-mpi)
  foreach(ranks 2 3 4)
    add_test(NAME conformance_test_on_${ranks}_ranks
      COMMAND ${PLAIT_EMULATED_CUDA_DIR}/with-emulated-cuda ${PLAIT_MPIRUN} --allow-run-as-root
              --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader -n ${ranks}
              $<TARGET_FILE:conformance_test> --gtest_filter=CollectiveConformance.* --gtest_brief=1)
    set_tests_properties(conformance_test_on_${ranks}_ranks PROPERTIES
      TIMEOUT 600 ENVIRONMENT PLAIT_MPI_PLUGIN=$<TARGET_FILE:plait-mpi>)
  endforeach()
endif()
