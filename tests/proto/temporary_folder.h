// A folder that lasts for one test.
#ifndef PLIANT_TESTS_PROTO_TEMPORARY_FOLDER_H_
#define PLIANT_TESTS_PROTO_TEMPORARY_FOLDER_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "gtest/gtest.h"
#include "shape_analysis/status.h"

namespace pliant {

class TemporaryFolder {
 public:
  TemporaryFolder() { PLIANT_CHECK(mkdtemp(root_.data()) != nullptr); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  std::string Path(const std::string& name) const { return root_ + "/" + name; }

  // Creates the folders on the way too.
  void Write(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories(std::filesystem::path(Path(name)).parent_path());
    std::ofstream(Path(name), std::ios::binary) << contents;
  }

 private:
  std::string root_ = ::testing::TempDir() + "pliant-XXXXXX";
};

}  // namespace pliant

#endif  // PLIANT_TESTS_PROTO_TEMPORARY_FOLDER_H_
