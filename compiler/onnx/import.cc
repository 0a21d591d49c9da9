#include "compiler/onnx/import.h"

#include <memory>
#include <utility>

#include "compiler/onnx/file/dependencies.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/signature.h"
#include "proto/model.pb.h"
#include "shape_analysis/status.h"

namespace pliant::onnx {
namespace {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

ir::ModelOp CreateModel(mlir::ModuleOp module, const Signature& signature,
                        const onnx_schema::GraphProto& graph) {
  auto builder = mlir::OpBuilder::atBlockEnd(module.getBody());
  llvm::SmallVector<llvm::StringRef> input_names;
  llvm::SmallVector<llvm::StringRef> output_names;
  llvm::SmallVector<mlir::Type> types;
  llvm::SmallVector<mlir::Attribute> defaults;
  bool has_defaults = false;
  for (const auto& [name, type, fallback, rank_is_a_guess] : signature.inputs) {
    input_names.push_back(name);
    types.push_back(type);
    defaults.push_back(builder.getUnitAttr());
    if (!fallback) continue;
    defaults.back() =
        builder.getArrayAttr({fallback->Unpacked(), mlir::TypeAttr::get(fallback->type)});
    has_defaults = true;
  }
  for (const auto& output : graph.output()) output_names.push_back(output.name());
  auto model = ir::ModelOp::create(
      builder, module.getLoc(), builder.getStrArrayAttr(input_names),
      builder.getTypeArrayAttr(types), builder.getStrArrayAttr(output_names),
      has_defaults ? builder.getArrayAttr(defaults) : mlir::ArrayAttr(), mlir::DenseI64ArrayAttr(),
      mlir::StringAttr(), ir::ExprsAttr(), mlir::ArrayAttr(), ir::ExprsAttr());
  mlir::Block& body = model.getBodyRegion().emplaceBlock();
  for (const Signature::Input& input : signature.inputs) {
    body.addArgument(input.type,
                     ir::OriginLocation(module.getContext(), "input '" + input.name + "'"));
  }
  return model;
}

// Most of these held shapes, which have become expressions.
void EraseUnusedPrimitives(mlir::Block& block) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    for (mlir::Region& region : op.getRegions()) EraseUnusedPrimitives(region.front());
    if (op.getNumResults() == 1 && op.getNumRegions() == 0 && op.use_empty()) op.erase();
  }
}

// What all imports of one model share.
struct Subject {
  mlir::MLIRContext& context;
  const onnx_schema::ModelProto& proto;
  const ModelSummary& summary;
  WeightLoader& weights;
  const ImportOptions& options;
  CustomOperators& operators;
};

// One import, under one set of assumptions.
class Attempt {
 public:
  Attempt(const Subject& subject, Assumptions assumptions)
      : subject_(subject), questions_(std::move(assumptions)) {
    status_ = Run();
  }

  const absl::Status& status() const { return status_; }
  const Questions& questions() const { return questions_; }
  int64_t progress() const { return progress_; }

  Module Finish() {
    if (!builder_->entropy().empty())
      model_.setEntropyAttr(ir::ExprsAttr::get(&subject_.context, builder_->entropy()));
    const std::string assumed = questions_.WithoutAnswers().ToString();
    if (!assumed.empty()) model_.setAssumed(assumed);
    std::vector<int64_t> ranks;
    ranks.reserve(signature_.inputs.size());
    for (const Signature::Input& input : signature_.inputs) ranks.push_back(OtherRanksOf(input));
    if (llvm::count(ranks, proto::Input::INVALID) != std::ssize(ranks)) model_.setOtherRanks(ranks);
    EraseUnusedPrimitives(*model_.getBody());
    return std::move(module_);
  }

  // For an import that has failed, perhaps only for a wrong guess. Keeps the model up to its last
  // assumption, so that a call reports the right answers, or confirms them and gets the error.
  absl::StatusOr<Module> FinishAsProbe() {
    if (!builder_ || !questions_.HasGuessed()) return status_;
    mlir::Block& body = *model_.getBody();
    const auto is_assumption = [](mlir::Operation& op) {
      auto check = mlir::dyn_cast<ir::CheckOp>(op);
      return check && check.getRemedy();
    };
    while (!body.empty() && !is_assumption(body.back())) body.back().erase();
    if (body.empty() &&
        llvm::none_of(signature_.inputs, [](const auto& input) { return input.rank_is_a_guess; }))
      return status_;
    Scope scope(body, shape::ConstraintGraph(ir::ExprsOf(&subject_.context)));
    Builder builder(subject_.context, scope, questions_);
    builder.set_origin(std::string(status_.message()));
    builder.Create<ir::CheckOp>(builder.Int(0), "", llvm::ArrayRef<Expr>(), mlir::StringAttr(),
                                ir::ExprAttr());
    Tensors outputs;
    for (const auto& output : subject_.proto.graph().output()) {
      const auto& type = output.type().tensor_type();
      if (!ElementSize(type.elem_type()).ok() || type.shape().dim_size() > kMaxRank) return status_;
      const Dims dims =
          builder.Bind(Zeros(builder, DType::kI64, builder.Int(type.shape().dim_size())).value(),
                       shape::SymbolKind::kDim, "size");
      outputs.push_back(Zeros(builder, static_cast<DType>(type.elem_type()), dims));
    }
    builder.Create<ir::YieldOp>(ValuesOf(outputs));
    return Finish();
  }

 private:
  absl::Status Run() {
    const onnx_schema::GraphProto& graph = subject_.proto.graph();
    PLIANT_ASSIGN_OR_RETURN(signature_,
                            ReadSignature(subject_.context, subject_.proto, subject_.weights,
                                          subject_.options, questions_));
    module_ = mlir::ModuleOp::create(mlir::UnknownLoc::get(&subject_.context));
    model_ = CreateModel(*module_, signature_, graph);
    scope_.emplace(*model_.getBody(), shape::ConstraintGraph(ir::ExprsOf(&subject_.context)));
    Builder& builder = builder_.emplace(subject_.context, *scope_, questions_);
    PLIANT_RETURN_IF_ERROR(RequireRanges(builder, signature_, subject_.options.dims));
    GraphImporter::Names inputs;
    for (auto [input, argument] :
         llvm::zip_equal(signature_.inputs, model_.getBody()->getArguments())) {
      inputs[input.name] = Tensor(builder, argument);
      inputs[input.name].may_be_list = input.type.rank() == 0;
      if (input.fallback && input.type == input.fallback->type)
        builder.NoteDefault(argument, input.fallback->Unpacked());
    }
    builder.set_origin("the model's outputs");
    CustomImporter custom(subject_.operators, *module_);
    GraphImporter importer(builder, subject_.weights, subject_.summary, custom);
    const absl::StatusOr<Values> outputs = importer.Import(graph, std::move(inputs));
    progress_ = importer.nodes_imported();
    PLIANT_RETURN_IF_ERROR(outputs.status());
    PLIANT_RETURN_IF_ERROR(builder.status());
    for (auto [declared, output] : llvm::zip_equal(graph.output(), *outputs)) {
      if (output.tensor) continue;
      return absl::UnimplementedError(
          absl::StrCat("output '", declared.name(),
                       "' is not a tensor; Pliant gives no sequences or optionals"));
    }
    lists_differ_ = importer.tells_lists_from_scalars();
    builder.Create<ir::YieldOp>(ValuesOf(TensorsOf(*outputs)));
    return absl::OkStatus();
  }

  proto::Input::OtherRanks OtherRanksOf(const Signature::Input& input) const {
    if (input.rank_is_a_guess) return proto::Input::ANY;
    if (input.type.rank() > 0) return proto::Input::INVALID;
    return lists_differ_ ? proto::Input::LIST_DIFFERS : proto::Input::LIST_IS_THE_SAME;
  }

  const Subject& subject_;
  Questions questions_;
  Signature signature_;
  Module module_;
  ir::ModelOp model_;
  std::optional<Scope> scope_;
  std::optional<Builder> builder_;
  int64_t progress_ = 0;
  bool lists_differ_ = true;
  absl::Status status_;
};

// Changes one guess at a time, and goes on from any change that gets further. Null if that leads to
// no import that succeeds.
Module ImportWithOtherGuesses(const Subject& subject, const Attempt& failed) {
  constexpr int kMostAttempts = 24;
  std::vector<Assumptions> others = failed.questions().Alternatives();
  int64_t progress = failed.progress();
  size_t next = 0;
  for (int attempts = 0; attempts < kMostAttempts && next < others.size(); ++attempts) {
    Attempt attempt(subject, others[next++]);
    if (attempt.status().ok()) return attempt.Finish();
    if (!absl::IsInvalidArgument(attempt.status()) || attempt.progress() <= progress) continue;
    others = attempt.questions().Alternatives();
    progress = attempt.progress();
    next = 0;
  }
  return {};
}

absl::StatusOr<Module> ImportModel(mlir::MLIRContext& context, onnx_schema::ModelProto contents,
                                   ExternalFiles& files, const ImportOptions& options) {
  context.getOrLoadDialect<ir::PliantDialect>();
  PLIANT_ASSIGN_OR_RETURN(Assumptions given, Assumptions::Parse(options.assume));
  DropUnreadParts(contents);
  const auto proto = std::make_shared<const onnx_schema::ModelProto>(std::move(contents));
  CustomOperators none;
  CustomOperators& operators = options.operators != nullptr ? *options.operators : none;
  PLIANT_ASSIGN_OR_RETURN(const ModelSummary summary, Survey(*proto, operators.names));
  if (proto->graph().output().empty()) return absl::InvalidArgumentError("the model has no output");
  WeightLoader weights(context, proto, files);
  const Subject subject = {context, *proto, summary, weights, options, operators};
  Attempt likely(subject, std::move(given));
  if (likely.status().ok()) return likely.Finish();
  if (!absl::IsInvalidArgument(likely.status())) return likely.status();
  // A call that is waiting knows the answers, so there is no use in guessing again.
  if (!options.recompiles || options.assume.empty()) {
    if (Module other = ImportWithOtherGuesses(subject, likely)) return other;
  }
  return options.recompiles ? likely.FinishAsProbe() : likely.status();
}

}  // namespace

absl::StatusOr<Module> Import(mlir::MLIRContext& context, const std::string& path,
                              const ImportOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(Source source, Source::Read(path));
  return Import(context, source, options);
}

absl::StatusOr<Module> Import(mlir::MLIRContext& context, Source& source,
                              const ImportOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(onnx_schema::ModelProto model, ParseModel(source));
  source.DropBytes();
  return ImportModel(context, std::move(model), source.external(), options);
}

absl::Status TryImport(mlir::MLIRContext& context, Source& source, const ImportOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(onnx_schema::ModelProto model, ParseModel(source));
  return ImportModel(context, std::move(model), source.external(), options).status();
}

absl::StatusOr<Module> Import(mlir::MLIRContext& context, onnx_schema::ModelProto model,
                              const ImportOptions& options) {
  ExternalFiles none("");
  return ImportModel(context, std::move(model), none, options);
}

}  // namespace pliant::onnx
