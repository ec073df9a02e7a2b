add_library(loopback_plugin MODULE loopback_plugin.cc)
plait_expose_folder(loopback_plugin drivers)
plait_expose_folder(loopback_plugin tests)
target_compile_options(loopback_plugin PRIVATE -O0)

add_library(mpi_test_ranks STATIC ranks.cc)
plait_expose_folder(mpi_test_ranks tests)
target_link_libraries(mpi_test_ranks PUBLIC hal_test_rig)
target_compile_options(mpi_test_ranks PRIVATE -O0)
target_compile_definitions(mpi_test_ranks PRIVATE
  PLAIT_LOOPBACK_PLUGIN="$<TARGET_FILE:loopback_plugin>")
add_dependencies(mpi_test_ranks loopback_plugin)

plait_test(mpi_driver_test SOURCES transport_test.cc LIBRARIES mpi_test_ranks)
# What MPI still has after a failure is never freed.
set_tests_properties(mpi_driver_test PROPERTIES ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
