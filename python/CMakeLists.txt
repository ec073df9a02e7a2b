# The package `plait`. The build lays it out under python/ in the build folder, as a wheel does but
# with links, so that PYTHONPATH=build/python imports it.
option(PLAIT_BUILD_PYTHON "Build the Python package, if Python's headers and nanobind are found"
  ${PLAIT_BUILD_COMPILER})
if(NOT PLAIT_BUILD_PYTHON)
  return()
endif()

# scripts/python makes its environments from the system's Python.
if(NOT SKBUILD AND NOT Python_EXECUTABLE AND EXISTS /usr/bin/python3)
  set(Python_EXECUTABLE /usr/bin/python3)
endif()
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  find_package(nanobind CONFIG QUIET
    HINTS ${plait_cache}/nanobind/nanobind/cmake ${Python_SITELIB}/nanobind/cmake)
endif()
if(NOT Python_FOUND OR NOT nanobind_FOUND OR NOT PLAIT_DLPACK_HEADERS)
  set(missing "Python 3.11 or later with its headers, nanobind or dlpack.h was not found")
  if(SKBUILD)
    message(FATAL_ERROR "${missing}.")
  endif()
  message(WARNING "${missing}, so the Python package is left out.")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/plait)

nanobind_add_module(_native NB_DOMAIN plait STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native/arrays.cc native/context.cc native/description.cc native/dlpack.cc native/function.cc
  native/handles.cc native/host_function.cc native/interpreter.cc native/interrupt.cc
  native/module.cc native/operands.cc native/pending_call.cc)
plait_build_by_folder(_native)
plait_expose_folder(_native python/native)
target_link_libraries(_native PRIVATE plait)
target_include_directories(_native SYSTEM PRIVATE ${PLAIT_DLPACK_HEADERS})
set_target_properties(_native PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH "$ORIGIN/lib")
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    # Its warnings are not ours to fix.
    target_compile_options(${library} PRIVATE -w)
    set_target_properties(${library} PROPERTIES UNITY_BUILD ${PLAIT_UNITY_BUILD}
      UNITY_BUILD_BATCH_SIZE 0)
  endif()
endforeach()

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS plait/[a-z_]*)
list(FILTER sources EXCLUDE REGEX "__pycache__$")
foreach(source ${sources} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  get_filename_component(name ${source} NAME)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
if(PLAIT_BUILD_COMPILER AND NOT SKBUILD)
  add_dependencies(_native plait-compile)
endif()
