plait_library(plait_compiler
  SOURCES apply_plan.cc budgets.cc choose_shardings.cc compilation.cc compile.cc exported_weights.cc
          import_program.cc keep.cc made_constants.cc options.cc output_files.cc pass_table.cc
          plan_options.cc run_pass.cc unread_weights.cc
  PUBLIC plait_compiler_codegen plait_compiler_plan plait_compiler_schedule plait_vm
  PRIVATE plait_compiler_emit plait_compiler_import plait_compiler_mesh plait_compiler_passes)
add_dependencies(plait_compiler plait-mlir)
