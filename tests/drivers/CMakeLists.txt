add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(mpi)
add_subdirectory(vulkan)

plait_test(warm_call_test SOURCES warm_call_test.cc LIBRARIES allocation_count hal_test_rig)
