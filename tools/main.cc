#include <csignal>
#include <iostream>
#include <string>
#include <vector>

#include "google/protobuf/stubs/logging.h"
#include "tools/command_line.h"

int main(int argc, char** argv) {
  // A write past the file size limit then fails, and is cleaned up, like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  // Whatever protobuf logs also comes back as an error, which says more.
  google::protobuf::SetLogHandler(nullptr);
  const std::vector<std::string> words(argv + 1, argv + argc);
  return pliant::tools::RunCommandLine(words, std::cout, std::cerr);
}
