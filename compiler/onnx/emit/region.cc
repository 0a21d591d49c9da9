#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/onnx/emit/control_flow.h"

namespace pliant::onnx {

Region::Region(Builder& builder, Expr condition)
    : builder_(builder),
      outer_(builder.scope()),
      block_(std::make_unique<mlir::Block>()),
      scope_(*block_, outer_.facts, &outer_),
      reachable_(scope_.facts.Require(condition, builder.origin()).ok()) {}

absl::Status Region::Fill(llvm::function_ref<absl::Status()> emit) {
  PLIANT_RETURN_IF_ERROR(builder_.status());
  builder_.set_scope(scope_);
  const absl::Status status = emit();
  builder_.set_scope(outer_);
  contradiction_ = builder_.TakeContradiction();
  PLIANT_RETURN_IF_ERROR(builder_.status());  // A limit was passed.
  return contradiction_ ? absl::OkStatus() : status;
}

void Region::RequireSkipped(Expr skipped) {
  auto [status, origin, message, values] = *contradiction_;
  for (auto [i, value] : llvm::enumerate(values)) {
    if (!scope_.Owns(value)) continue;
    absl::StrReplaceAll({{absl::StrCat("{", i, "}"), "(computed)"}}, &message);
    value = builder_.Int(0);
  }
  const std::string outer_origin = builder_.origin();
  builder_.set_origin(origin);
  builder_.Require(skipped, message, values);
  builder_.set_origin(outer_origin);
}

Expr FreshDim(Builder& builder, absl::string_view stem, Dims& symbols) {
  return symbols.emplace_back(builder.exprs().Fresh(shape::SymbolKind::kDim, stem));
}

}  // namespace pliant::onnx
