// The program `pliant`, but running each model's armv8-a code under qemu-user.
#include <iostream>
#include <string>
#include <vector>

#include "tests/aarch64/emulated_device.h"
#include "tools/command_line.h"

int main(int argc, char** argv) {
  pliant::aarch64::UseEmulatedDevice();
  const std::vector<std::string> words(argv + 1, argv + argc);
  return pliant::tools::RunCommandLine(words, std::cout, std::cerr);
}
