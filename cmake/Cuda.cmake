# Finds the CUDA driver API's headers and ptxas: in a toolkit, or where scripts/setup.sh or pip
# puts NVIDIA's packages. Nothing of CUDA is linked. The target `cuda_headers` exists if they are found.
option(PLAIT_CUDA "Build the CUDA driver, if its headers are found" ON)

set(plait_cache $ENV{PLAIT_CACHE})
if(NOT plait_cache)
  set(plait_cache $ENV{HOME}/.cache/plait)
endif()
set(cuda_roots $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda ${plait_cache}/cuda/nvidia/cu13
               ${PLAIT_CUDA_FALLBACK})

function(plait_is_cuda_12 result folder)
  file(STRINGS ${folder}/cudaTypedefs.h lines REGEX "PFN_cuGetProcAddress_v12000")
  if(NOT lines)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_path(PLAIT_CUDA_HEADERS cudaTypedefs.h HINTS ${cuda_roots} PATH_SUFFIXES include
  VALIDATOR plait_is_cuda_12 DOC "The folder of cuda.h, from CUDA 12 or later")
find_program(PLAIT_PTXAS ptxas HINTS ${cuda_roots} PATH_SUFFIXES bin
  DOC "NVIDIA's assembler, with which tests check PTX")

if(PLAIT_CUDA AND PLAIT_CUDA_HEADERS)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${PLAIT_CUDA_HEADERS})
elseif(PLAIT_CUDA)
  message(WARNING "The headers of CUDA 12 or later were not found, so its driver is left out.")
endif()
