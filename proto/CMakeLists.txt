set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/proto/model.pb.h ${generated}/proto/model.pb.cc
  COMMAND ${PLIANT_PROTOC} --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/model.proto
  DEPENDS model.proto)
set_source_files_properties(${generated}/proto/model.pb.cc PROPERTIES COMPILE_OPTIONS -w)

pliant_library(pliant_proto
  SOURCES address_space.cc atomic_write.cc checksum.cc file.cc file_image.cc format_1.cc
          input_file.cc
          ${generated}/proto/model.pb.h ${generated}/proto/model.pb.cc
  DEPS absl::cleanup absl::span absl::statusor absl::strings protobuf::libprotobuf-lite pliant_llvm
  PCH base)
