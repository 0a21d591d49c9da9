// Compiles a BERT-like ONNX encoder just in time, runs it on one sentence, and prints its first
// output. A second run finds the compiled model in the cache.
//
//   cmake -S . -B build && cmake --build build
//   build/encode minilm.onnx 101 7592 2088 102
#include <cstdint>
#include <exception>
#include <iostream>
#include <pliant/compiler.hpp>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: encode MODEL.onnx TOKEN...\n";
    return 2;
  }
  std::vector<int64_t> tokens;
  for (int i = 2; i < argc; ++i) tokens.push_back(std::stoll(argv[i]));
  const std::vector<int64_t> mask(tokens.size(), 1);
  const std::vector<int64_t> types(tokens.size(), 0);
  const pliant::Dims dims = {1, argc - 2};

  const pliant::Model model = pliant::JitLoad(argv[1]);
  const std::vector<pliant::Tensor> outputs = model.Run({{"input_ids", {dims, tokens}},
                                                         {"attention_mask", {dims, mask}},
                                                         {"token_type_ids", {dims, types}}});

  const float* values = outputs[0].data<float>();
  for (size_t i = 0; i < outputs[0].element_count(); ++i) std::cout << values[i] << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
