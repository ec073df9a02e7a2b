# It is for the very machine that builds it, which a compiler cache cannot tell from another.
if(NOT CMAKE_CROSSCOMPILING)
  add_executable(plait-limits main.cc)
  target_compile_options(plait-limits PRIVATE -march=native -ffp-contract=fast)
  set_target_properties(plait-limits PROPERTIES CXX_COMPILER_LAUNCHER "")
  target_link_libraries(plait-limits PRIVATE plait_base Threads::Threads)
endif()
