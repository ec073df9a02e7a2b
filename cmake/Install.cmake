# `cmake --install`, in the components `runtime`, `compiler` and `mpi`. A prefix can be moved later.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/Contents.cmake)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(TARGETS plait plait_static EXPORT plait COMPONENT runtime
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/runtime/include/ TYPE INCLUDE COMPONENT runtime)
install(EXPORT plait NAMESPACE plait:: FILE plait-config.cmake
  DESTINATION ${package_folder} COMPONENT runtime)
write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plait-config-version.cmake
  DESTINATION ${package_folder} COMPONENT runtime)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN plait_static_needs " " private_libraries)
configure_file(${CMAKE_CURRENT_LIST_DIR}/plait.pc.in plait.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/plait.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT runtime)

# Builds all that is installed, and nothing else.
add_custom_target(plait-installed)
add_dependencies(plait-installed plait plait_static)

function(plait_install_tools component)
  set(tools ${plait_${component}_tools})
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${tools} PROPERTIES
    INSTALL_RPATH $ORIGIN/${bin_to_lib} INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${tools} COMPONENT ${component})
  add_dependencies(plait-installed ${tools})
  plait_install_notices(${component} ${CMAKE_INSTALL_DATAROOTDIR}/doc/plait-${component}/licences
    ${plait_${component}_credits})
endfunction()

set_target_properties(plait PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
plait_install_tools(runtime)
# A component of its own, so that the runtime's package does not depend on MPI.
if(TARGET plait-mpi)
  install(TARGETS plait-mpi DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mpi)
endif()
if(PLAIT_BUILD_COMPILER)
  plait_install_tools(compiler)
  # The compiler looks for its plug-in at ../lib, whatever the system calls its folder of libraries.
  cmake_path(REPLACE_FILENAME CMAKE_INSTALL_BINDIR lib OUTPUT_VARIABLE plugin_folder)
  set_target_properties(plait-mlir PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS plait-mlir DESTINATION ${plugin_folder} COMPONENT compiler)
endif()
