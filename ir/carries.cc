#include "ir/carries.h"

#include "mlir/IR/Builders.h"

namespace pliant::ir {
namespace {

constexpr llvm::StringRef kKinds[] = {"replaces", "extends", "fills"};

}  // namespace

std::vector<Carry> CarriesOf(ModelOp model) {
  std::vector<Carry> carries;
  if (!model.getCarries()) return carries;
  for (const auto fields : model.getCarriesAttr().getAsRange<mlir::DictionaryAttr>()) {
    const auto number = [&](const char* name) {
      return fields.getAs<mlir::IntegerAttr>(name).getInt();
    };
    const llvm::StringRef kind = fields.getAs<mlir::StringAttr>("kind");
    Carry& carry = carries.emplace_back(
        Carry{number("input"), number("output"),
              static_cast<Carry::Kind>(llvm::find(kKinds, kind) - std::begin(kKinds))});
    if (fields.contains("axis")) carry.axis = number("axis");
    if (!fields.contains("room")) continue;
    carry.room = fields.getAs<ExprAttr>("room").getValue();
    carry.length = fields.getAs<ExprAttr>("length").getValue();
  }
  return carries;
}

void SetCarries(ModelOp model, llvm::ArrayRef<Carry> carries) {
  mlir::Builder builder(model.getContext());
  llvm::SmallVector<mlir::Attribute> all;
  for (const Carry& carry : carries) {
    mlir::NamedAttrList fields;
    fields.set("input", builder.getI64IntegerAttr(carry.input));
    fields.set("output", builder.getI64IntegerAttr(carry.output));
    fields.set("kind", builder.getStringAttr(kKinds[static_cast<int>(carry.kind)]));
    if (carry.axis) fields.set("axis", builder.getI64IntegerAttr(*carry.axis));
    if (carry.room) {
      fields.set("room", ExprAttr::get(model.getContext(), carry.room));
      fields.set("length", ExprAttr::get(model.getContext(), carry.length));
    }
    all.push_back(builder.getDictionaryAttr(fields));
  }
  model.setCarriesAttr(all.empty() ? mlir::ArrayAttr() : builder.getArrayAttr(all));
}

std::vector<std::pair<shape::Expr, shape::Expr>> SettingsOf(ModelOp model) {
  std::vector<std::pair<shape::Expr, shape::Expr>> settings;
  for (const Carry& carry : CarriesOf(model)) {
    if (carry.room) settings.emplace_back(carry.room, ExprsOf(model.getContext()).Constant(0));
  }
  if (const auto positions = model.getPositions())
    settings.emplace_back(positions->front(), positions->back());
  return settings;
}

}  // namespace pliant::ir
