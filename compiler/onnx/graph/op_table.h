// The ONNX ops that Pliant imports.
#ifndef PLIANT_COMPILER_ONNX_GRAPH_OP_TABLE_H_
#define PLIANT_COMPILER_ONNX_GRAPH_OP_TABLE_H_

#include <cstdint>
#include <initializer_list>
#include <string>

#include "compiler/onnx/graph/node.h"

namespace pliant::onnx {

// The newest opset whose changes the table reflects.
inline constexpr int64_t kLatestOpset = 29;

// For OpRule::max_outputs.
inline constexpr int kAnyNumber = INT32_MAX;

// An op has a further rule for each opset that changed it by more than adding attributes.
struct OpRule {
  const char* name;  // Outside the default domain, such as "com.microsoft.Gelu"
  int since;
  // A letter for each input. Inputs with the same capital share one dtype: any (A), a number (N),
  // a float (F), a float of at most 32 bits (S), an integer (Z), an 8-bit integer (E) or bool (B).
  // Only A, and Q for any integer, admit i4 and u4. Small letters mean the same, but each input is
  // free to differ; and `i` is i32 or i64. `l` is a sequence, and `v` a tensor or a sequence. Those
  // after `?` are optional, up to any `!`. A `+` repeats the last.
  const char* inputs;
  // Such as "axis:i to:i!", where `!` marks a required one. The types are int (i), 0 or 1 (b),
  // float (f), string (s), tensor (t), graph (g), ints (I), floats (F), strings (S), a sparse
  // tensor (x) and a type (p). One such as "allowzero:b@14" exists only from opset 14 on.
  const char* attributes;
  Result (*import)(const Node&);
  int max_outputs = 1;
};

// The rules of each family are defined beside its functions.
using Rules = std::initializer_list<OpRule>;
extern const Rules kActivationRules, kAttentionRules, kBitsRules, kBlockwiseRules, kBranchRules,
    kChannelNormRules, kConvolutionRules, kDecoderRules, kDetectionRules, kElementwiseRules,
    kEncoderRules, kGatherRules, kIntegerMatmulRules, kLinearAlgebraRules, kLoopRules, kLossRules,
    kMatmulRules, kNormalizationRules, kPoolRules, kQLinearRules, kQuantizationRules, kRandomRules,
    kRecurrentRules, kReductionRules, kReshapeRules, kResizeRules, kSamplingRules, kSequenceRules,
    kSignalRules, kSliceRules, kSortingRules, kSourceRules, kStatefulRules;

bool IsDefaultDomain(llvm::StringRef domain);

// The name of the node's op, as the table would have it.
std::string RuleName(const onnx_schema::NodeProto& node);

// Null if the op is not supported in that opset.
const OpRule* FindRule(llvm::StringRef name, int64_t opset);

// Whether each element of the result comes from the same position of the broadcast inputs.
bool IsElementwise(const OpRule& rule);

// Whether the node names an op that ONNX defines in `opset`, or one that has a rule.
bool IsOperator(const onnx_schema::NodeProto& node, int64_t opset);

// Tests the node's attributes, its arity, and the dtypes of `inputs`.
absl::Status Validate(const OpRule& rule, const onnx_schema::NodeProto& proto, const Node& node);

// The Markdown table in docs/reference/operators.md.
std::string OperatorTable();

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_GRAPH_OP_TABLE_H_
