# Finds dlpack/dlpack.h, of version 1.1 or later: the system's, or that in the Python package
# apache-tvm-ffi, where a wheel's build or scripts/setup.sh has put it. Debian 12's is too old.
function(plait_is_dlpack_1_1 result folder)
  file(STRINGS ${folder}/dlpack/dlpack.h lines REGEX "IS_SUBBYTE_TYPE_PADDED")
  if(NOT lines)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_path(PLAIT_DLPACK_HEADERS dlpack/dlpack.h HINTS ${CMAKE_PREFIX_PATH} ${plait_cache}/dlpack
  PATH_SUFFIXES tvm_ffi/include VALIDATOR plait_is_dlpack_1_1 NO_CMAKE_FIND_ROOT_PATH
  DOC "The folder that holds dlpack/dlpack.h")

if(NOT PLAIT_DLPACK_HEADERS AND SKBUILD)
  message(FATAL_ERROR "dlpack.h was not found. It comes with the Python package apache-tvm-ffi.")
elseif(NOT PLAIT_DLPACK_HEADERS)
  message(WARNING "dlpack.h of version 1.1 or later was not found, so DLPack is left out.")
endif()
