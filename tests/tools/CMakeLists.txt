pliant_test(tools_test
  SOURCES compare_test.cc escape_test.cc flags_test.cc measure_test.cc npy_test.cc
          progress_line_test.cc
  DEPS pliant_tool_parts
  PCH base_test)
