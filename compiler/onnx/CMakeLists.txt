# ONNX's schema, under a private package so that it cannot clash with a host program's ONNX.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PLIANT_ONNX_PROTO})
set(generated ${PROJECT_BINARY_DIR}/generated)
set(schema ${generated}/compiler/onnx/onnx)
file(READ ${PLIANT_ONNX_PROTO} text)
string(REPLACE "package onnx;" "package pliant.onnx_schema;" text "${text}")
file(CONFIGURE OUTPUT ${schema}.proto CONTENT "${text}" @ONLY)
add_custom_command(
  OUTPUT ${schema}.pb.h ${schema}.pb.cc
  COMMAND ${PLIANT_PROTOC} --proto_path=${generated} --cpp_out=lite:${generated} ${schema}.proto
  DEPENDS ${schema}.proto)
set_source_files_properties(${schema}.pb.cc PROPERTIES COMPILE_OPTIONS -w)

pliant_library(pliant_onnx_schema
  SOURCES file/tensor_data.cc ${schema}.pb.h ${schema}.pb.cc
  DEPS absl::statusor absl::strings protobuf::libprotobuf-lite
  PCH base)

pliant_library(pliant_onnx_source
  SOURCES assumptions.cc file/external_data.cc source.cc
  DEPS pliant_onnx_schema pliant_proto
  PCH base)

pliant_library(pliant_onnx
  SOURCES import.cc
          emit/branches.cc emit/builder.cc emit/loops.cc emit/primitives.cc emit/region.cc
          emit/sequences.cc emit/symbolic_values.cc
          file/dependencies.cc file/functions.cc file/model_file.cc file/weights.cc
          graph/custom_operators.cc graph/graph_importer.cc graph/node.cc graph/op_table.cc
          graph/signature.cc
          ops/control/branch_ops.cc ops/control/loop_ops.cc
          ops/images/convolution_ops.cc ops/images/detection_ops.cc ops/images/pool_ops.cc
          ops/images/resample.cc ops/images/resize_ops.cc ops/images/sampling_ops.cc
          ops/images/windows.cc
          ops/layers/attention.cc ops/layers/attention_ops.cc ops/layers/channel_norm_ops.cc
          ops/layers/decoder_ops.cc ops/layers/encoder_ops.cc ops/layers/normalization_ops.cc
          ops/layers/recurrent_ops.cc ops/layers/stateful_ops.cc
          ops/math/activation_ops.cc ops/math/bit_ops.cc ops/math/elementwise_ops.cc
          ops/math/linear_algebra_ops.cc ops/math/loss_ops.cc ops/math/matmul_ops.cc
          ops/math/random_ops.cc ops/math/reduction_ops.cc ops/math/sorting_ops.cc
          ops/quantized/blockwise_ops.cc ops/quantized/integer_matmul_ops.cc
          ops/quantized/qlinear_ops.cc ops/quantized/quantization.cc
          ops/quantized/quantization_ops.cc
          ops/signals/fourier.cc ops/signals/signal_ops.cc
          ops/tensors/gather_ops.cc ops/tensors/reshape_ops.cc ops/tensors/sequence_ops.cc
          ops/tensors/slice_ops.cc ops/tensors/source_ops.cc
  DEPS absl::cleanup absl::flat_hash_map pliant_ir pliant_kernels pliant_onnx_source pliant_reference
  PCH mlir)
