pliant_test(onnx_test
  SOURCES control_flow_test.cc import_test.cc limits_test.cc model_file_test.cc model_text.cc ops_test.cc
          functions_test.cc outcome.cc tensor_data_test.cc
  DEPS pliant_onnx
  PCH mlir_test)
