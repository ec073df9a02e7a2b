# `cpack` makes a Debian package of each component. Their dependencies come from the binaries.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Plait project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs one tensor program across several unlike devices")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
# No more than a suggestion: the loader recommends Mesa, which would bring LLVM.
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS libvulkan1)
# dpkg-shlibdeps misses this one, since the compiler reaches it through a symbolic link.
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS libllvm22)

set(control ${PROJECT_BINARY_DIR}/debian)
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
file(WRITE ${control}/shlibs
  "libplait ${PROJECT_VERSION_MAJOR} plait-runtime (>= ${PROJECT_VERSION})\n")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_CONTROL_EXTRA ${control}/triggers ${control}/shlibs)
include(CPack)

cpack_add_component(runtime
  DESCRIPTION "The libraries, their headers, and the tools that run and inspect modules.")
if(TARGET plait-mpi)
  cpack_add_component(mpi DEPENDS runtime
    DESCRIPTION "The plug-in with which one program runs on several machines.")
endif()
if(PLAIT_BUILD_COMPILER)
  cpack_add_component(compiler DEPENDS runtime
    DESCRIPTION "The compiler, which makes modules from ONNX and MLIR.")
endif()
