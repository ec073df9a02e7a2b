# A C project of someone else's. It finds an installed Plait, or builds the one in PLAIT_CHECKOUT.
cmake_minimum_required(VERSION 3.16)
project(application LANGUAGES C)

if(PLAIT_CHECKOUT)
  include(FetchContent)
  FetchContent_Declare(plait SOURCE_DIR ${PLAIT_CHECKOUT})
  FetchContent_MakeAvailable(plait)
else()
  find_package(plait ${WANTED_VERSION} REQUIRED)
endif()

add_executable(cmake-shared ${SAMPLE})
target_link_libraries(cmake-shared PRIVATE plait::plait)
add_executable(cmake-static ${SAMPLE})
target_link_libraries(cmake-static PRIVATE plait::static)
