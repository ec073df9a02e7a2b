foreach(part ir import codegen passes schedule plan emit pipeline)
  add_subdirectory(${part})
endforeach()

target_sources(plait_compiler_codegen PRIVATE
  codegen/attention.cc codegen/cpu/lower_attention.cc codegen/gpu/attention_tiles.cc codegen/twins.cc)
