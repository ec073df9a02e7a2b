set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS test_kernels.ptx)
file(READ test_kernels.ptx ptx)
configure_file(test_kernels.h.in ptx_test_kernels.h @ONLY)

add_library(cuda_test_subjects STATIC subjects.cc)
plait_expose_folder(cuda_test_subjects tests)
target_include_directories(cuda_test_subjects PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cuda_test_subjects PUBLIC plait_drivers ${CMAKE_DL_LIBS})
target_compile_options(cuda_test_subjects PRIVATE -O0)

if(TARGET cuda_headers)
  plait_test(cuda_driver_test CUDA
    SOURCES channel_test.cc failure_test.cc loading_test.cc replay_test.cc transfer_test.cc
    LIBRARIES cuda_headers hal_test_rig)
  target_compile_definitions(cuda_driver_test PRIVATE
    PLAIT_EMULATED_NCCL="${PLAIT_EMULATED_CUDA_DIR}/libemulated_nccl.so"
    PLAIT_PTXAS="${PLAIT_PTXAS}" PLAIT_CUDA_STUB="${PLAIT_CUDA_HEADERS}/../lib64/stubs/libcuda.so")
endif()
