foreach(sample compare_devices embed_c fences host_function)
  add_subdirectory(${sample})
endforeach()
