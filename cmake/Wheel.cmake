# What goes into the Python wheel. scripts/wheel/ then adds the system's libraries that it needs.
#
# LLVM's and MLIR's shared libraries, with theirs, take over 300 MB. So the wheel links just the
# parts that Plait reaches, hidden from any other LLVM, and its compiler's tools share one copy.
include(${CMAKE_CURRENT_LIST_DIR}/Contents.cmake)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libLLVM*.a)
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
add_library(plait_llvm STATIC ${CMAKE_CURRENT_LIST_DIR}/wheel/llvm_gaps.c)
target_link_libraries(plait_llvm INTERFACE ${llvm_archives} z zstd)
target_link_options(plait_llvm INTERFACE
  LINKER:--gc-sections,--exclude-libs,ALL,--no-undefined,--as-needed)

# Takes LLVM's and MLIR's shared libraries off what `target` links, and adds `ARGN` instead.
function(plait_link_statically target)
  foreach(property LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
    get_target_property(libraries ${target} ${property})
    if(libraries)
      list(FILTER libraries EXCLUDE REGEX "^(.<LINK_ONLY:)?LLVM>?$|/libMLIR[.]so")
      set_property(TARGET ${target} PROPERTY ${property} ${libraries})
    endif()
  endforeach()
  target_link_libraries(${target} PRIVATE ${ARGN})
endfunction()
plait_link_statically(plait_compiler_codegen plait_llvm)
plait_link_statically(plait-mlir ${mlir_archives} plait_llvm)

# For link-time optimisation, which Plait never asks of it, lld refers to every back end and to Polly.
set(left_out _Z18getPollyPluginInfov)
foreach(backend ${LLVM_TARGETS_TO_BUILD})
  list(APPEND left_out LLVMInitialize${backend}AsmParser)
  if(NOT backend MATCHES "^(X86|AArch64|NVPTX)$")
    foreach(part Target TargetInfo TargetMC AsmPrinter)
      list(APPEND left_out LLVMInitialize${backend}${part})
    endforeach()
  endif()
endforeach()
list(TRANSFORM left_out REPLACE ".+" "LINKER:--defsym=\\0=plait_register_nothing")

set(exports ${PROJECT_SOURCE_DIR}/runtime/exports.map)
add_library(plait-compiler SHARED)
target_link_options(plait-compiler PRIVATE ${left_out} LINKER:--version-script=${exports})

# Compiles a tool into that library, with its `main` exported under a name of its own.
function(plait_share_tool tool)
  string(MAKE_C_IDENTIFIER ${tool}_main entry)
  set(declaration ${PROJECT_BINARY_DIR}/launchers/${entry}.h)
  file(CONFIGURE OUTPUT ${declaration} CONTENT
    "[[gnu::visibility(\"default\")]] int main(int, char**) asm(\"${entry}\");\n")
  get_target_property(folder ${tool} SOURCE_DIR)
  get_target_property(sources ${tool} SOURCES)
  get_target_property(libraries ${tool} LINK_LIBRARIES)
  list(TRANSFORM sources PREPEND ${folder}/)
  add_library(${entry} OBJECT ${sources})
  target_link_libraries(${entry} PRIVATE ${libraries})
  target_include_directories(${entry} PRIVATE $<TARGET_PROPERTY:${tool},INCLUDE_DIRECTORIES>)
  target_compile_options(${entry} PRIVATE -include ${declaration})
  target_link_libraries(plait-compiler PRIVATE ${entry})

  add_executable(${tool}-launcher ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/wheel/launcher.c)
  target_compile_definitions(${tool}-launcher PRIVATE PLAIT_TOOL=${entry})
  target_link_libraries(${tool}-launcher PRIVATE plait-compiler)
  set_target_properties(${tool}-launcher PROPERTIES
    OUTPUT_NAME ${tool} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/launchers)
endfunction()

set(programs ${plait_runtime_tools})
foreach(tool ${plait_compiler_tools})
  plait_share_tool(${tool})
  list(APPEND programs ${tool}-launcher)
endforeach()

# A wheel cannot hold links, so the library's one file is named as programs ask for it.
set_property(TARGET plait PROPERTY VERSION)
set(libraries plait plait-compiler plait-mlir)
install(TARGETS ${programs} ${libraries}
  RUNTIME DESTINATION plait/bin COMPONENT wheel
  LIBRARY DESTINATION plait/lib COMPONENT wheel NAMELINK_SKIP)
if(TARGET plait-mpi)
  install(TARGETS plait-mpi DESTINATION plait/lib COMPONENT wheel)
endif()
install(TARGETS _native DESTINATION plait COMPONENT wheel)
set_target_properties(${programs} ${libraries} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(FILES ${PROJECT_SOURCE_DIR}/scripts/wheel/plait_tools.py DESTINATION . COMPONENT wheel)

set(notices ${SKBUILD_METADATA_DIR}/licenses)
plait_install_notices(wheel ${notices} ${plait_runtime_credits} ${plait_compiler_credits})

add_custom_target(plait-wheel)
add_dependencies(plait-wheel ${programs} ${libraries} _native)
