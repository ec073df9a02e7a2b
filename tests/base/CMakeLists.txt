plait_test(base_test
  SOURCES device_spec_test.cc element_type_test.cc error_test.cc files_test.cc ref_test.cc
          safetensors_test.cc text_test.cc utf8_test.cc
  LIBRARIES plait_base)

add_library(allocation_count OBJECT allocation_count.cc)
target_link_libraries(allocation_count PRIVATE plait_hal)
plait_expose_folder(allocation_count tests)
