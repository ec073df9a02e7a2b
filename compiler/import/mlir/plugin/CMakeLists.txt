# MLIR's library takes longer to load than a small ONNX model takes to compile, so only this plug-in
# links it. The C API's archives register the dialects without their very large headers.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_path(PLAIT_MLIR_INCLUDE_DIR mlir/IR/Operation.h HINTS ${LLVM_INCLUDE_DIRS} REQUIRED)

add_library(plait-mlir SHARED parser.cc trial.cc)
plait_expose_folder(plait-mlir compiler/import/mlir)
target_include_directories(plait-mlir SYSTEM PRIVATE ${PLAIT_MLIR_INCLUDE_DIR} ${LLVM_INCLUDE_DIRS})
foreach(part CAPIAffine CAPIArith CAPIControlFlow CAPIFunc CAPILinalg CAPIMath CAPIMLProgram CAPISCF
             CAPIShard CAPITensor CAPIIR "")
  find_library(PLAIT_MLIR${part} MLIR${part} HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
  target_link_libraries(plait-mlir PRIVATE ${PLAIT_MLIR${part}})
endforeach()
target_link_libraries(plait-mlir PRIVATE LLVM)
target_link_options(plait-mlir PRIVATE LINKER:--gc-sections,--exclude-libs,ALL)
if(NOT PLAIT_SANITIZER) # A sanitizer's runtime is in the program that loads the plug-in.
  target_link_options(plait-mlir PRIVATE LINKER:--no-undefined)
endif()
