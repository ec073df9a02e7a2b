cmake_minimum_required(VERSION 3.25)
project(host_function LANGUAGES CXX)
if(NOT TARGET plait::plait)
  find_package(plait REQUIRED)
endif()

add_executable(host_function main.cc)
target_link_libraries(host_function PRIVATE plait::plait)
set_target_properties(host_function PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
