cmake_minimum_required(VERSION 3.25)
project(embed_c LANGUAGES C)
if(NOT TARGET plait::plait)
  find_package(plait REQUIRED)
endif()

add_executable(embed_c main.c)
target_link_libraries(embed_c PRIVATE plait::plait)
set_target_properties(embed_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
