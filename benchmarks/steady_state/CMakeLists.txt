add_executable(plait-steady-state main.cc)
target_link_libraries(plait-steady-state PRIVATE allocation_count plait_invocation)
