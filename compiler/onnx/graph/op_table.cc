#include "compiler/onnx/graph/op_table.h"

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "compiler/onnx/onnx.pb.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant::onnx {
namespace {

using onnx_schema::AttributeProto;

struct Family {
  const char* title;
  const Rules& rules;
};

constexpr Family kFamilies[] = {
    {"Element-wise", kElementwiseRules},
    {"Activations", kActivationRules},
    {"Reductions", kReductionRules},
    {"Softmax and norms", kNormalizationRules},
    {"Matrix products", kMatmulRules},
    {"Attention", kAttentionRules},
    {"Constants and shapes", kSourceRules},
    {"Rearranging", kReshapeRules},
    {"Slicing and joining", kSliceRules},
    {"Indexing by data", kGatherRules},
    {"Convolution", kConvolutionRules},
    {"Pooling", kPoolRules},
    {"Norms of channels", kChannelNormRules},
    {"Resizing", kResizeRules},
    {"Quantisation", kQuantizationRules},
    {"Products of 8-bit matrices", kIntegerMatmulRules},
    {"Other 8-bit layers", kQLinearRules},
    {"Weights in blocks", kBlockwiseRules},
    {"Fused encoder layers", kEncoderRules},
    {"Decoders of onnxruntime-genai", kDecoderRules},
    {"Recurrent layers", kRecurrentRules},
    {"Layers with a state", kStatefulRules},
    {"Signals", kSignalRules},
    {"Sampling at points", kSamplingRules},
    {"Boxes and regions", kDetectionRules},
    {"Sorting and counting", kSortingRules},
    {"Linear algebra", kLinearAlgebraRules},
    {"Losses", kLossRules},
    {"Bits", kBitsRules},
    {"Random numbers", kRandomRules},
    {"Sequences and optionals", kSequenceRules},
    {"Branches", kBranchRules},
    {"Loops", kLoopRules},
};

// The ops of ONNX that Pliant refuses, in all opsets or in some, each with its first opset.
constexpr struct {
  llvm::StringLiteral name;
  int64_t since;
} kOpsWithoutRules[] = {{"GRU", 1},
                        {"ImageDecoder", 20},
                        {"LSTM", 1},
                        {"RNN", 1},
                        {"RegexFullMatch", 20},
                        {"StringConcat", 20},
                        {"StringNormalizer", 10},
                        {"StringSplit", 20}};

struct AttributeKind {
  char letter;
  AttributeProto::AttributeType type;
  const char* description;
};

constexpr AttributeKind kAttributeKinds[] = {
    {'i', AttributeProto::INT, "an integer"},
    {'b', AttributeProto::INT, "0 or 1"},
    {'f', AttributeProto::FLOAT, "a float"},
    {'s', AttributeProto::STRING, "a string"},
    {'t', AttributeProto::TENSOR, "a tensor"},
    {'g', AttributeProto::GRAPH, "a graph"},
    {'I', AttributeProto::INTS, "a list of integers"},
    {'F', AttributeProto::FLOATS, "a list of floats"},
    {'S', AttributeProto::STRINGS, "a list of strings"},
    {'x', AttributeProto::SPARSE_TENSOR, "a sparse tensor"},
    {'p', AttributeProto::TYPE_PROTO, "a type"},
};

absl::Status ValidateAttribute(const NamedAttribute& named, char letter, const Node& node) {
  const AttributeProto& attribute = *named.value;
  const AttributeKind& kind = *llvm::find_if(
      kAttributeKinds, [&](const AttributeKind& kind) { return kind.letter == letter; });
  if (attribute.type() != kind.type || !attribute.ref_attr_name().empty() ||
      (letter == 'b' && attribute.i() != 0 && attribute.i() != 1)) {
    return node.Error("needs its attribute '", named.name.str(), "' to be ", kind.description);
  }
  if (node.Attribute(named.name) != &attribute) {
    return node.Error("has the attribute '", named.name.str(), "' twice");
  }
  return absl::OkStatus();
}

absl::Status ValidateAttributes(const OpRule& rule, const Node& node) {
  std::map<llvm::StringRef, char> letters;
  for (llvm::StringRef entry : llvm::split(rule.attributes, ' ')) {
    const auto [declaration, since] = entry.split('@');
    if (entry.empty() || (!since.empty() && node.opset() < std::stoi(since.str()))) continue;
    const auto [name, kind] = declaration.split(':');
    letters[name] = kind.front();
    if (kind.ends_with("!") && !node.Has(name)) {
      return node.Error("lacks the attribute '", name.str(), "'");
    }
  }
  for (const NamedAttribute& attribute : node.attributes()) {
    const auto letter = letters.find(attribute.name);
    if (letter == letters.end()) {
      return node.Error("has the attribute '", attribute.name.str(),
                        "', which Pliant does not support in opset ", node.opset());
    }
    PLIANT_RETURN_IF_ERROR(ValidateAttribute(attribute, letter->second, node));
  }
  return absl::OkStatus();
}

// What the letter asks for, or null if `dtype` is that.
const char* Unmet(char letter, DType dtype) {
  letter = llvm::toLower(letter);
  if (ir::IsNibble(dtype) && (letter == 'n' || letter == 'z')) return "a type of 8 bits or more";
  switch (letter) {
    case 'n':
      return dtype != DType::kBool ? nullptr : "a number";
    case 'f':
      return ir::IsFloat(dtype) ? nullptr : "a float";
    case 's':
      return dtype == DType::kF32 || ir::IsHalf(dtype) ? nullptr : "f32, f16 or bf16";
    case 'q':
    case 'z':
      return ir::IsInteger(dtype) ? nullptr : "an integer";
    case 'e':
      return dtype == DType::kI8 || dtype == DType::kU8 ? nullptr : "i8 or u8";
    case 'b':
      return dtype == DType::kBool ? nullptr : "a bool";
    case 'i':
      return dtype == DType::kI32 || dtype == DType::kI64 ? nullptr : "i32 or i64";
    default:
      return nullptr;
  }
}

absl::Status ValidateInputs(const OpRule& rule, const onnx_schema::NodeProto& proto,
                            const Node& node) {
  llvm::StringRef signature = rule.inputs;
  const bool repeats = signature.consume_back("+");
  std::string letters;
  std::vector<bool> optional;
  bool are_optional = false;
  for (const char symbol : signature) {
    if (llvm::isAlpha(symbol)) {
      letters.push_back(symbol);
      optional.push_back(are_optional);
    } else {
      are_optional = symbol == '?';
    }
  }
  size_t count = node.inputs().size();
  while (!repeats && count > letters.size() && !node.value(count - 1)) --count;
  if (count > letters.size() && !repeats) {
    return node.Error("has ", count, " inputs, but takes at most ", letters.size());
  }
  std::map<char, size_t> firsts;
  for (size_t i = 0; i < std::max(count, letters.size()); ++i) {
    const Tensor input = node.input(i);
    if (!node.value(i)) {
      const bool is_repeated = repeats && i < count && i + 1 >= letters.size();
      if (!is_repeated && optional[i]) continue;
      return node.Error("lacks its input ", i, ", which is not optional");
    }
    const char letter = letters[std::min(i, letters.size() - 1)];
    if (letter != 'v' && (letter == 'l') == static_cast<bool>(input)) {
      return node.Error("needs a ", input ? "sequence" : "tensor", " as its input '",
                        proto.input(i), "'");
    }
    if (!input) continue;
    if (const char* wanted = Unmet(letter, input.dtype())) {
      return node.Error("needs ", wanted, " as its input '", proto.input(i), "', which is ",
                        TypeToString(input.type()));
    }
    const size_t first = firsts.try_emplace(letter, i).first->second;
    if (llvm::isUpper(letter) && node.input(first).dtype() != input.dtype()) {
      return node.Error("needs one element type for its inputs '", proto.input(first), "' and '",
                        proto.input(i), "', which are ", TypeToString(node.input(first).type()),
                        " and ", TypeToString(input.type()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool IsDefaultDomain(llvm::StringRef domain) { return domain.empty() || domain == "ai.onnx"; }

std::string RuleName(const onnx_schema::NodeProto& node) {
  return IsDefaultDomain(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

const OpRule* FindRule(llvm::StringRef name, int64_t opset) {
  const OpRule* newest = nullptr;
  for (const Family& family : kFamilies) {
    for (const OpRule& rule : family.rules) {
      if (rule.name != name || rule.since > opset) continue;
      if (newest == nullptr || rule.since > newest->since) newest = &rule;
    }
  }
  return newest;
}

bool IsElementwise(const OpRule& rule) {
  const auto has = [&](const Rules& rules) {
    return llvm::is_contained(llvm::make_pointer_range(rules), &rule);
  };
  return has(kElementwiseRules) || has(kActivationRules);
}

bool IsOperator(const onnx_schema::NodeProto& node, int64_t opset) {
  const std::string name = RuleName(node);
  return FindRule(name, opset) != nullptr || node.domain() == "ai.onnx.ml" ||
         llvm::any_of(kOpsWithoutRules,
                      [&](const auto& op) { return op.name == name && op.since <= opset; });
}

absl::Status Validate(const OpRule& rule, const onnx_schema::NodeProto& proto, const Node& node) {
  if (node.output_count() == 0) return node.Error("has no output");
  if (node.output_count() > rule.max_outputs) {
    return node.Error("has ", node.output_count(), " outputs, but gives at most ",
                      rule.max_outputs);
  }
  PLIANT_RETURN_IF_ERROR(ValidateAttributes(rule, node));
  return ValidateInputs(rule, proto, node);
}

std::string OperatorTable() {
  std::string table = "| Kind | Ops, each with its oldest opset |\n| --- | --- |\n";
  for (const Family& family : kFamilies) {
    std::set<std::string> entries;
    for (const OpRule& rule : family.rules) {
      if (FindRule(rule.name, rule.since - 1) != nullptr) continue;
      entries.insert(absl::StrCat(rule.name, " ", rule.since));
    }
    absl::StrAppend(&table, "| ", family.title, " | ", absl::StrJoin(entries, ", "), " |\n");
  }
  return table;
}

}  // namespace pliant::onnx
