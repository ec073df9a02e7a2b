cmake_minimum_required(VERSION 3.25)
project(compare_devices LANGUAGES CXX)
if(NOT TARGET plait::plait)
  find_package(plait REQUIRED)
endif()

add_executable(compare_devices main.cc)
target_link_libraries(compare_devices PRIVATE plait::plait)
set_target_properties(compare_devices PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
