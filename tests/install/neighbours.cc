// A host that has abseil, protobuf and LLVM symbols of its own, as any other version would, and
// exports them. Pliant must never reach these. Usage: neighbours MODEL.onnx
#include <cstdlib>
#include <exception>
#include <iostream>
#include <pliant/compiler.hpp>
#include <string>

namespace google::protobuf {
struct MessageLite {
  bool ParseFromArray(const void* data, int size);
  std::string SerializeAsString() const;
};
bool MessageLite::ParseFromArray(const void* /*data*/, int /*size*/) { std::abort(); }
std::string MessageLite::SerializeAsString() const { std::abort(); }
}  // namespace google::protobuf

namespace absl::debian3 {
struct AlphaNum;
std::string StrCat(const AlphaNum& /*a*/, const AlphaNum& /*b*/) { std::abort(); }
}  // namespace absl::debian3

namespace llvm {
void* allocate_buffer(size_t /*size*/, size_t /*alignment*/) { std::abort(); }
}  // namespace llvm

extern "C" void LLVMInitializeX86Target() { std::abort(); }

int main(int argc, char** argv) {
  try {
    return argc == 2 && pliant::JitLoad(argv[1]).inputs().size() == 3 ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
