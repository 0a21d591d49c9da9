// Test cases in ONNX's test-data layout: model.onnx beside test_data_set_N/{input,output}_K.pb.
#ifndef PLIANT_TOOLS_CHECK_CASE_FOLDER_H_
#define PLIANT_TOOLS_CHECK_CASE_FOLDER_H_

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/tensors/compare.h"

namespace pliant::tools {

struct DataSet {
  std::string name;
  std::map<size_t, std::filesystem::path> inputs;  // By K
  std::map<size_t, std::filesystem::path> outputs;
};

struct Case {
  std::filesystem::path model;
  std::vector<DataSet> data_sets;      // By N
  std::optional<Tolerance> tolerance;  // From data.json
  // From why.txt, in a case that must be refused.
  std::optional<std::string> why_invalid;
  // From expect.txt: patterns that the refusal must all match.
  std::vector<std::string> refusal_patterns;
};

// The folders at or below `root` that hold a model.onnx, sorted. Fails if there is none.
absl::StatusOr<std::vector<std::filesystem::path>> FindCases(const std::filesystem::path& root);

absl::StatusOr<Case> ReadCase(const std::filesystem::path& folder);

// Whether `pattern` matches some part of `text`, ignoring case. It has the syntax of Perl and
// Python, look-behind included. Fails if it is malformed.
absl::StatusOr<bool> ContainsPattern(absl::string_view text, absl::string_view pattern);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_CHECK_CASE_FOLDER_H_
