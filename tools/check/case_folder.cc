#include "tools/check/case_folder.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "llvm/Support/JSON.h"
#include "proto/file_image.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

namespace fs = std::filesystem;

constexpr char kModelFile[] = "model.onnx";

absl::Status CannotList(const fs::path& folder, const std::error_code& error) {
  return absl::NotFoundError(
      absl::StrCat("cannot read the folder '", folder.string(), "': ", error.message()));
}

// The entries of `folder` that are named `prefix`, a number and `suffix`, by that number.
absl::StatusOr<std::map<size_t, fs::path>> Numbered(const fs::path& folder,
                                                    absl::string_view prefix,
                                                    absl::string_view suffix) {
  std::map<size_t, fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    absl::string_view digits = name;
    size_t number = 0;
    if (absl::ConsumePrefix(&digits, prefix) && absl::ConsumeSuffix(&digits, suffix) &&
        absl::SimpleAtoi(digits, &number)) {
      entries[number] = it->path();
    }
  }
  if (error) return CannotList(folder, error);
  return entries;
}

absl::StatusOr<std::optional<std::string>> ReadIfPresent(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return std::nullopt;
  PLIANT_ASSIGN_OR_RETURN(const proto::FileImage image, proto::FileImage::Read(path));
  return std::string(absl::StripAsciiWhitespace(image.bytes()));
}

absl::StatusOr<Tolerance> ParseTolerance(const std::string& text) {
  llvm::Expected<llvm::json::Value> json = llvm::json::parse(text);
  if (!json) {
    return absl::InvalidArgumentError("data.json is not JSON: " + toString(json.takeError()));
  }
  const llvm::json::Object* object = json->getAsObject();
  if (object == nullptr || !object->getNumber("rtol") || !object->getNumber("atol")) {
    return absl::InvalidArgumentError("data.json needs the numbers \"rtol\" and \"atol\"");
  }
  return Tolerance{*object->getNumber("rtol"), *object->getNumber("atol")};
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> FindCases(const fs::path& root) {
  std::vector<fs::path> cases;
  std::error_code error;
  for (fs::recursive_directory_iterator it(root, error), end; !error && it != end;
       it.increment(error)) {
    std::error_code ignored;
    if (it->path().filename() == kModelFile) {
      cases.push_back(it->path().parent_path());
    } else if (it->is_symlink(ignored) && fs::exists(it->path() / kModelFile, ignored)) {
      // The search follows no links, which may form a cycle, but a link to a case is one.
      cases.push_back(it->path());
    }
  }
  if (error) return CannotList(root, error);
  if (cases.empty()) {
    return absl::NotFoundError(
        absl::StrCat("there is no ", kModelFile, " in or below '", root.string(), "'"));
  }
  std::sort(cases.begin(), cases.end());
  return cases;
}

absl::StatusOr<Case> ReadCase(const fs::path& folder) {
  Case result = {.model = folder / kModelFile};
  PLIANT_ASSIGN_OR_RETURN(const auto data_sets, Numbered(folder, "test_data_set_", ""));
  for (const auto& [number, path] : data_sets) {
    DataSet& data_set = result.data_sets.emplace_back();
    data_set.name = path.filename();
    PLIANT_ASSIGN_OR_RETURN(data_set.inputs, Numbered(path, "input_", ".pb"));
    PLIANT_ASSIGN_OR_RETURN(data_set.outputs, Numbered(path, "output_", ".pb"));
  }
  PLIANT_ASSIGN_OR_RETURN(const auto json, ReadIfPresent(folder / "data.json"));
  if (json) {
    PLIANT_ASSIGN_OR_RETURN(result.tolerance, ParseTolerance(*json));
  }
  PLIANT_ASSIGN_OR_RETURN(result.why_invalid, ReadIfPresent(folder / "why.txt"));
  PLIANT_ASSIGN_OR_RETURN(const auto patterns, ReadIfPresent(folder / "expect.txt"));
  if (patterns) {
    result.refusal_patterns = absl::StrSplit(*patterns, absl::ByAnyChar("\r\n"), absl::SkipEmpty());
  }
  return result;
}

}  // namespace pliant::tools
