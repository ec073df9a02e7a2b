cmake_minimum_required(VERSION 3.25)
project(fences LANGUAGES CXX)
if(NOT TARGET plait::plait)
  find_package(plait REQUIRED)
endif()

add_executable(fences main.cc)
target_link_libraries(fences PRIVATE plait::plait)
set_target_properties(fences PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
