#include "tests/compiler/reference/ir_text.h"

#include <cmath>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "compiler/reference/interpreter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"
#include "mlir/Parser/Parser.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

using reference::Array;

std::string ExpandTypes(llvm::StringRef text) {
  const llvm::Regex type(R"((bool|b?f[0-9]+|[iu][0-9]+)\[[^]]*\])");
  std::string expanded;
  for (llvm::SmallVector<llvm::StringRef> found; type.match(text, &found);) {
    expanded.append(text.begin(), found[0].begin());
    expanded += "!pl.tensor<" + found[0].str() + ">";
    text = text.drop_front(found[0].end() - text.begin());
  }
  return expanded + text.str();
}

Array ParseArray(llvm::StringRef text) {
  const auto [name, rest] = text.trim().split('[');
  const auto [sizes, elements] = rest.split(']');
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(sizes, words, ",");
  std::vector<int64_t> dims;
  for (llvm::StringRef word : words) dims.push_back(std::stoll(word.str()));
  Array array(*ir::symbolizeDType(name), dims);

  words.clear();
  llvm::SplitString(elements, words);
  PLIANT_CHECK(words.size() == array.size());
  for (auto [i, word] : llvm::enumerate(words)) {
    if (ir::IsFloat(array.dtype())) {
      array.SetFloat(i, std::strtod(word.str().c_str(), nullptr));
    } else {
      array.SetInteger(i, std::strtoull(word.str().c_str(), nullptr, 10));
    }
  }
  return array;
}

std::string ElementText(const Array& array, int64_t i) {
  if (array.dtype() == ir::DType::kU64) return std::to_string(uint64_t{0} + array.IntegerAt(i));
  if (!ir::IsFloat(array.dtype())) return std::to_string(array.IntegerAt(i));
  return std::isnan(array.FloatAt(i)) ? "nan" : absl::StrFormat("%.9g", array.FloatAt(i));
}

}  // namespace

ParsedModel::ParsedModel(const std::string& text) {
  context_.loadDialect<ir::PliantDialect>();
  module_ = mlir::parseSourceString<mlir::ModuleOp>(ExpandTypes(text), &context_);
  PLIANT_CHECK(module_);
}

std::vector<Array> ParseArrays(const std::string& text) {
  llvm::SmallVector<llvm::StringRef> parts;
  llvm::SplitString(text, parts, ";");
  std::vector<Array> arrays;
  for (llvm::StringRef part : parts) arrays.push_back(ParseArray(part));
  return arrays;
}

std::string ToText(const std::vector<Array>& arrays) {
  std::string text;
  for (const Array& array : arrays) {
    absl::StrAppend(&text, text.empty() ? "" : "; ", ir::stringifyDType(array.dtype()).str(), "[",
                    absl::StrJoin(array.dims(), ","), "]");
    for (int64_t i = 0; i < array.size(); ++i) absl::StrAppend(&text, " ", ElementText(array, i));
  }
  return text;
}

std::string Interpret(ir::ModelOp model, const std::string& inputs) {
  const absl::StatusOr<std::vector<Array>> outputs = reference::Run(model, ParseArrays(inputs));
  return outputs.ok() ? ToText(*outputs) : std::string(outputs.status().message());
}

}  // namespace pliant
