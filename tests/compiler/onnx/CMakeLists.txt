pliant_library(pliant_test_model_text SOURCES model_text.cc DEPS pliant_onnx GTest::gmock PCH mlir_test)

pliant_test(onnx_test
  SOURCES control_flow_test.cc import_test.cc limits_test.cc model_file_test.cc ops_test.cc
          functions_test.cc outcome.cc tensor_data_test.cc
  DEPS pliant_test_model_text
  PCH mlir_test)
