pliant_test(compiler_api_test
  SOURCES compiler_test.cc
  DEPS Pliant::compiler Pliant::runtime pliant_onnx_schema
  PCH base_test)
