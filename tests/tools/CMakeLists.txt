plait_test(command_line_test SOURCES command_line_test.cc LIBRARIES plait_command_line)
plait_test(values_test
  SOURCES comparison_test.cc tensor_text_test.cc value_flags_test.cc value_formats_test.cc
  LIBRARIES plait_values)
plait_test(module_tools_test
  SOURCES invocation_test.cc program_report_test.cc
  LIBRARIES plait_invocation plait_program_report)
if(PLAIT_BUILD_COMPILER)
  plait_test(measuring_test
    SOURCES probes_test.cc search_test.cc
    LIBRARIES plait_calibration plait_compiler_emit plait_tune)
endif()
