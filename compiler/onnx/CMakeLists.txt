# ONNX's schema, under a private package so that it cannot clash with a host program's ONNX.
find_file(PLIANT_ONNX_PROTO onnx/onnx.proto REQUIRED)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PLIANT_ONNX_PROTO})
set(generated ${PROJECT_BINARY_DIR}/generated)
set(schema ${generated}/compiler/onnx/onnx)
file(READ ${PLIANT_ONNX_PROTO} text)
string(REPLACE "package onnx;" "package pliant.onnx_schema;" text "${text}")
# What functions have gained since ONNX 1.12, the schema that Debian 12 has.
if(NOT text MATCHES "attribute_proto = 11")
  string(REPLACE "message FunctionProto {"
    "message FunctionProto { repeated AttributeProto attribute_proto = 11;" text "${text}")
endif()
if(NOT text MATCHES "overload = 13")
  string(REPLACE "message FunctionProto {"
    "message FunctionProto { optional string overload = 13;" text "${text}")
  string(REPLACE "message NodeProto {"
    "message NodeProto { optional string overload = 8;" text "${text}")
endif()
file(CONFIGURE OUTPUT ${schema}.proto CONTENT "${text}" @ONLY)
add_custom_command(
  OUTPUT ${schema}.pb.h ${schema}.pb.cc
  COMMAND ${PLIANT_PROTOC} --proto_path=${generated} --cpp_out=lite:${generated} ${schema}.proto
  DEPENDS ${schema}.proto)
set_source_files_properties(${schema}.pb.cc PROPERTIES COMPILE_OPTIONS -w)

pliant_library(pliant_onnx_schema
  SOURCES tensor_data.cc ${schema}.pb.h ${schema}.pb.cc
  DEPS absl::statusor absl::strings protobuf::libprotobuf-lite
  PCH base)

pliant_library(pliant_onnx_source
  SOURCES assumptions.cc external_data.cc source.cc
  DEPS pliant_onnx_schema pliant_proto
  PCH base)

pliant_library(pliant_onnx
  SOURCES activation_ops.cc attention.cc attention_ops.cc bit_ops.cc blockwise_ops.cc branch_ops.cc branches.cc builder.cc
          channel_norm_ops.cc convolution_ops.cc decoder_ops.cc detection_ops.cc elementwise_ops.cc encoder_ops.cc
          fourier.cc functions.cc gather_ops.cc graph_importer.cc import.cc integer_matmul_ops.cc
          linear_algebra_ops.cc loop_ops.cc loops.cc loss_ops.cc matmul_ops.cc model_file.cc node.cc
          node_order.cc normalization_ops.cc op_table.cc pool_ops.cc primitives.cc qlinear_ops.cc
          quantization.cc quantization_ops.cc random_ops.cc recurrent_ops.cc reduction_ops.cc
          region.cc resample.cc reshape_ops.cc resize_ops.cc sampling_ops.cc sequence_ops.cc
          sequences.cc signal_ops.cc signature.cc slice_ops.cc sorting_ops.cc source_ops.cc
          stateful_ops.cc symbolic_values.cc unread_parts.cc weights.cc windows.cc
  DEPS absl::cleanup absl::flat_hash_map pliant_ir pliant_onnx_source pliant_reference
  PCH mlir)
