# Language level, flags and output folders shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(PLAIT_CCACHE ccache)
if(PLAIT_CCACHE)
  set(CMAKE_C_COMPILER_LAUNCHER ${PLAIT_CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${PLAIT_CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
# GCC's unique symbols cannot be made local, as those of the static library must be.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>)
if(PLAIT_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(PLAIT_SANITIZER)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${PLAIT_SANITIZER} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PLAIT_SANITIZER})
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
if(PLAIT_BUILD_TESTS)
  find_package(GTest REQUIRED)
  enable_testing()
endif()
