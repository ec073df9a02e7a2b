plait_test(cpu_driver_test
  SOURCES loading_test.cc threads_test.cc topology_test.cc
  LIBRARIES hal_test_rig)
