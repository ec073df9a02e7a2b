add_executable(plait-interpret main.cc)
target_link_libraries(plait-interpret PRIVATE plait_compiler_flags plait_values)
