#include "compiler/onnx/graph/signature.h"

#include <set>

#include "absl/strings/str_join.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/graph/node.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace pliant::onnx {
namespace {

using onnx_schema::ValueInfoProto;

// Before this, every initializer had to be listed as an input.
constexpr int64_t kFirstIrVersionWithDefaults = 4;

template <typename... Parts>
absl::Status InputError(const ValueInfoProto& input, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("input '", input.name(), "' ", parts...));
}

bool IsAnonymous(llvm::StringRef name) {
  name.consume_front("-");
  return name == "?" || name == "None" || llvm::all_of(name, llvm::isDigit);
}

std::string AsText(const std::string& name) {
  return llvm::json::isUTF8(name) ? name : llvm::json::fixUTF8(name);
}

class SignatureReader {
 public:
  SignatureReader(mlir::MLIRContext& context, const onnx_schema::GraphProto& graph,
                  bool ignore_dim_names, Questions& questions)
      : context_(context),
        ignore_dim_names_(ignore_dim_names || questions.given().unrelated_dims),
        questions_(questions) {
    for (const ValueInfoProto& input : graph.input()) {
      for (const auto& dim : input.type().tensor_type().shape().dim()) {
        taken_.insert(dim.dim_param());
      }
    }
  }

  absl::Status Add(const ValueInfoProto& input, std::optional<Weight> fallback) {
    const bool has_shape = input.type().tensor_type().has_shape();
    PLIANT_ASSIGN_OR_RETURN(const ir::TensorType type,
                            fallback && !has_shape ? fallback->type : TypeOf(input));
    const auto fits = [](Expr dim, Expr given) { return !dim.constant() || dim == given; };
    if (fallback && (fallback->type.getDtype() != type.getDtype() ||
                     !llvm::all_of_zip(type.getDims(), fallback->type.getDims(), fits))) {
      return InputError(input, "is ", TypeToString(type), ", but its initializer is ",
                        TypeToString(fallback->type));
    }
    signature_.inputs.push_back({input.name(), type, fallback, !has_shape && !fallback});
    return absl::OkStatus();
  }

  Signature Finish() { return std::move(signature_); }

 private:
  absl::StatusOr<ir::TensorType> TypeOf(const ValueInfoProto& input) {
    if (!input.type().has_tensor_type()) {
      return InputError(input, "is not a tensor; Pliant takes no sequences, maps or optionals");
    }
    onnx_schema::TypeProto::Tensor type = input.type().tensor_type();
    const int64_t position = std::ssize(signature_.inputs);
    const std::map<int64_t, int64_t>& ranks = questions_.given().ranks;
    if (!type.has_shape()) {
      for (int64_t rank = questions_.AskRank(position); rank > 0; --rank)
        type.mutable_shape()->add_dim();
    } else if (type.shape().dim().empty() && ranks.contains(position) && ranks.at(position) == 1) {
      type.mutable_shape()->add_dim()->set_dim_value(1);
    }
    // A tensor with the static dims meets the same limits as a weight.
    onnx_schema::TensorProto smallest;
    smallest.set_data_type(type.elem_type());
    for (const auto& dim : type.shape().dim()) {
      smallest.add_dims(std::max<int64_t>(dim.dim_value(), 1));
    }
    const absl::Status status = ExpectedByteSize(smallest).status();
    if (!status.ok()) return InputError(input, status.message());

    Dims dims;
    for (const auto& dim : type.shape().dim()) {
      dims.push_back(dim.has_dim_value() && dim.dim_value() >= 0
                         ? ir::ExprsOf(&context_).Constant(dim.dim_value())
                         : Symbol(AsText(dim.dim_param()), input.name(), dims.size()));
    }
    return ir::TensorType::get(&context_, static_cast<DType>(type.elem_type()), dims);
  }

  Expr Symbol(const std::string& declared, const std::string& input, size_t axis) {
    std::string name = declared;
    if (IsAnonymous(declared) || ignore_dim_names_) {
      name = absl::StrCat(input, "[", axis, "]");
      while (!taken_.insert(name).second) name += "'";
    }
    const Expr symbol = ir::ExprsOf(&context_).Dim(name);
    if (signature_.symbols.contains(name)) questions_.NoteSharedDimName();
    signature_.symbols[name] = {symbol};
    if (name != declared && !IsAnonymous(declared)) signature_.symbols[declared].push_back(symbol);
    return symbol;
  }

  mlir::MLIRContext& context_;
  bool ignore_dim_names_;
  Questions& questions_;
  std::set<std::string> taken_;
  Signature signature_;
};

}  // namespace

absl::StatusOr<Signature> ReadSignature(mlir::MLIRContext& context,
                                        const onnx_schema::ModelProto& model, WeightLoader& weights,
                                        const ImportOptions& options, Questions& questions) {
  std::map<std::string, const onnx_schema::TensorProto*> initializers;
  for (const auto& tensor : model.graph().initializer()) initializers[tensor.name()] = &tensor;
  const bool frozen =
      options.freeze_initializers || model.ir_version() < kFirstIrVersionWithDefaults;
  SignatureReader reader(context, model.graph(), options.ignore_dim_names, questions);
  std::set<std::string> names;
  for (const ValueInfoProto& input : model.graph().input()) {
    if (!names.insert(input.name()).second) return InputError(input, "is listed twice");
    std::optional<Weight> fallback;
    if (const auto found = initializers.find(input.name()); found != initializers.end()) {
      if (frozen) continue;
      PLIANT_ASSIGN_OR_RETURN(
          fallback, weights.Load(*found->second, absl::StrCat("initializer '", input.name(), "'")));
    }
    PLIANT_RETURN_IF_ERROR(reader.Add(input, fallback));
  }
  return reader.Finish();
}

absl::Status RequireRanges(Builder& builder, const Signature& signature,
                           const std::vector<DimRange>& ranges) {
  for (const auto& [name, min, max] : ranges) {
    builder.set_origin(
        absl::StrCat("--dim ", name, "=", min, min == max ? "" : absl::StrCat("..", max)));
    const auto found = signature.symbols.find(name);
    if (found == signature.symbols.end()) {
      const std::string known = absl::StrJoin(llvm::make_first_range(signature.symbols), "', '");
      return absl::InvalidArgumentError(
          absl::StrCat(builder.origin(), " names no dynamic dim of the model's inputs; ",
                       known.empty() ? "they have none" : "they have '" + known + "'"));
    }
    if (min < 0 || max < min) {
      return absl::InvalidArgumentError(builder.origin() + " is not a range of sizes");
    }
    for (Expr symbol : found->second) {
      if (min == max) {
        builder.RequireEqual(symbol, min, "allows only the size {1}, but it is {0}");
      } else {
        builder.Require(shape::And(shape::LessEqual(min, symbol), shape::LessEqual(symbol, max)),
                        "allows sizes from {1} to {2}, but it is {0}",
                        {symbol, builder.Int(min), builder.Int(max)});
      }
    }
  }
  return builder.status();
}

}  // namespace pliant::onnx
