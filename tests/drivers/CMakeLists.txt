add_subdirectory(cuda)
add_subdirectory(vulkan)

plait_test(cpu_driver_test
  SOURCES loading_test.cc threads_test.cc topology_test.cc
  LIBRARIES hal_test_rig)
plait_test(warm_call_test SOURCES warm_call_test.cc LIBRARIES allocation_count hal_test_rig)
