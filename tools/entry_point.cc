#include "tools/entry_point.h"

#include <csignal>
#include <iostream>
#include <string>
#include <vector>

#include "tools/command_line.h"

int PliantPrivateMain(int argc, char** argv) {
  // Output past the file size limit then fails like any other write.
  std::signal(SIGXFSZ, SIG_IGN);
  const std::vector<std::string> words(argv + 1, argv + argc);
  return pliant::tools::RunCommandLine(words, std::cout, std::cerr);
}
