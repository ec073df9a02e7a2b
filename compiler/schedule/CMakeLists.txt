find_package(nlohmann_json REQUIRED)
plait_library(plait_compiler_schedule
  SOURCES broadcast.cc chains.cc collective_cost.cc cost_model.cc derivations.cc first_guesses.cc
          footprint.cc input_window.cc json.cc layout.cc memory_plan.cc partition.cc place.cc
          placement_search.cc profile.cc profile_file.cc schedule_text.cc separate_outputs.cc
          sizes.cc stage_cuts.cc task_graph.cc verify_schedule.cc
  PUBLIC plait_compiler_ir plait_compiler_passes
  PRIVATE plait_compiler_codegen nlohmann_json::nlohmann_json)
