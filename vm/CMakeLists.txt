find_program(PLAIT_FLATC flatc REQUIRED)

set(generated_root ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(schemas ${CMAKE_CURRENT_SOURCE_DIR}/schema/module.fbs
            ${CMAKE_CURRENT_SOURCE_DIR}/schema/program.fbs)
set(generated_headers ${generated_root}/vm/schema/module_generated.h
                      ${generated_root}/vm/schema/program_generated.h)
add_custom_command(
  OUTPUT ${generated_headers}
  COMMAND ${PLAIT_FLATC} --cpp --gen-object-api --scoped-enums --no-warnings
          -o ${generated_root}/vm/schema ${schemas}
  DEPENDS ${schemas}
  COMMENT "Generating the module schema"
  VERBATIM)

plait_library(plait_vm
  SOURCES assembler.cc assembly_line.cc builder.cc chaining.cc disassembler.cc file_layout.cc
          function_type.cc instance.cc instruction.cc invocation.cc module.cc module_writer.cc
          tables.cc verifier.cc ${generated_headers}
  PUBLIC plait_base)
target_include_directories(plait_vm SYSTEM PUBLIC ${generated_root})
