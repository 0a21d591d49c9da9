#include "compiler/onnx/import.h"

#include <memory>
#include <utility>

#include "compiler/onnx/graph_importer.h"
#include "compiler/onnx/signature.h"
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
  for (const auto& [name, type, fallback] : signature.inputs) {
    input_names.push_back(name);
    types.push_back(type);
    defaults.push_back(builder.getUnitAttr());
    if (!fallback) continue;
    defaults.back() =
        builder.getArrayAttr({fallback->Unpacked(), mlir::TypeAttr::get(fallback->type)});
    has_defaults = true;
  }
  for (const auto& output : graph.output()) output_names.push_back(output.name());
  auto model =
      ir::ModelOp::create(builder, module.getLoc(), builder.getStrArrayAttr(input_names),
                          builder.getTypeArrayAttr(types), builder.getStrArrayAttr(output_names),
                          has_defaults ? builder.getArrayAttr(defaults) : mlir::ArrayAttr());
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

// A contradiction may only show that two dims which differ were given one name.
absl::Status SuspectDimNames(const absl::Status& contradiction, const Signature& signature) {
  if (absl::IsResourceExhausted(contradiction)) return contradiction;
  absl::flat_hash_set<Expr> seen;
  for (const Signature::Input& input : signature.inputs) {
    for (Expr dim : input.type.getDims()) {
      if (dim.constant() || seen.insert(dim).second) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          contradiction.message(), "\nInput dims that share a name, as '", dim.name(),
          "' of input '", input.name,
          "' does, are taken to be equal. If they are not, compile with --ignore-dim-names."));
    }
  }
  return contradiction;
}

absl::StatusOr<Module> ImportModel(mlir::MLIRContext& context, onnx_schema::ModelProto contents,
                                   ExternalFiles& files, const ImportOptions& options) {
  context.getOrLoadDialect<ir::PliantDialect>();
  const auto proto = std::make_shared<const onnx_schema::ModelProto>(std::move(contents));
  PLIANT_ASSIGN_OR_RETURN(const ModelSummary summary, Survey(*proto));
  if (proto->graph().output().empty()) return absl::InvalidArgumentError("the model has no output");
  WeightLoader weights(context, proto, files);
  PLIANT_ASSIGN_OR_RETURN(const Signature signature,
                          ReadSignature(context, *proto, weights, options));

  Module module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  mlir::Block* body = CreateModel(*module, signature, proto->graph()).getBody();
  Scope scope(*body, shape::ConstraintGraph(ir::ExprsOf(&context)));
  Builder builder(context, scope);
  PLIANT_RETURN_IF_ERROR(RequireRanges(builder, signature, options.dims));
  GraphImporter::Names inputs;
  for (auto [input, argument] : llvm::zip_equal(signature.inputs, body->getArguments())) {
    inputs[input.name] = Tensor(builder, argument);
  }
  builder.set_origin("the model's outputs");
  const absl::StatusOr<Tensors> outputs =
      GraphImporter(builder, weights, summary).Import(proto->graph(), std::move(inputs));
  if (builder.contradiction() &&
      (outputs.ok() || outputs.status() == builder.contradiction()->status)) {
    return SuspectDimNames(builder.contradiction()->status, signature);
  }
  if (!outputs.ok()) return outputs.status();
  builder.Create<ir::YieldOp>(ValuesOf(*outputs));
  EraseUnusedPrimitives(*body);
  return module;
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

absl::StatusOr<Module> Import(mlir::MLIRContext& context, onnx_schema::ModelProto model,
                              const ImportOptions& options) {
  ExternalFiles none("");
  return ImportModel(context, std::move(model), none, options);
}

}  // namespace pliant::onnx
