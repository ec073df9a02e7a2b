foreach(part ir import codegen passes schedule plan emit pipeline)
  add_subdirectory(${part})
endforeach()
