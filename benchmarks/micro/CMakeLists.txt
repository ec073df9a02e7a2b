# The modules and kernels are those of the tests, which need no compiler.
find_package(benchmark REQUIRED)
add_executable(plait-microbenchmarks calls.cc devices.cc)
plait_build_by_folder(plait-microbenchmarks)
plait_brief_sanitizers(plait-microbenchmarks)
target_link_libraries(plait-microbenchmarks PRIVATE
  benchmark::benchmark hal_test_rig runtime_test_client)

# One iteration of each.
add_dependencies(plait-microbenchmarks emulated_cuda)
add_test(NAME microbenchmarks_run
  COMMAND ${PLAIT_EMULATED_CUDA_DIR}/with-emulated-cuda $<TARGET_FILE:plait-microbenchmarks>
          --benchmark_min_time=0 --benchmark_filter=-bytes:16777216)

if(TARGET plait-mpi)
  find_package(MPI 3 QUIET COMPONENTS C)
  add_executable(plait-collective-benchmarks ranks.cc)
  target_compile_definitions(plait-collective-benchmarks PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(plait-collective-benchmarks PRIVATE plait_drivers MPI::MPI_C)
  add_dependencies(plait-collective-benchmarks plait-mpi)
endif()
