#include "compiler/padding/proof/layout.h"

#include "compiler/transforms/rewrite.h"

namespace pliant::padding {

Axis AxisOf(Role role, Expr extent) { return extent.Is(1) ? Axis() : Axis{{role, extent}}; }

Layout PlainLayout(llvm::ArrayRef<Expr> dims) {
  Layout layout;
  for (Expr dim : dims) layout.push_back(AxisOf(Role::kPlain, dim));
  return layout;
}

std::vector<Factor> FactorsOf(const Layout& layout) {
  std::vector<Factor> factors;
  for (const Axis& axis : layout) llvm::append_range(factors, axis);
  return factors;
}

int Count(const Axis& axis, Role role) {
  return llvm::count_if(axis, [&](const Factor& factor) { return factor.role == role; });
}

int Count(const Layout& layout, Role role) { return Count(FactorsOf(layout), role); }

std::optional<int64_t> SequenceAxis(const Layout& layout) {
  if (Count(layout, Role::kPosition) != 1) return std::nullopt;
  const auto has_position = [](const Axis& axis) { return Count(axis, Role::kPosition) > 0; };
  return llvm::find_if(layout, has_position) - layout.begin();
}

std::optional<Layout> Regroup(const Layout& layout, llvm::ArrayRef<Expr> dims,
                              const shape::ConstraintGraph& facts) {
  std::vector<Factor> factors;
  for (const Factor& factor : FactorsOf(layout)) {
    if (factor.role == Role::kPlain && !factors.empty() && factors.back().role == Role::kPlain) {
      factors.back().extent = factors.back().extent * factor.extent;
    } else {
      factors.push_back(factor);
    }
  }
  Layout result;
  auto next = factors.begin();
  for (Expr rest : dims) {
    Axis& axis = result.emplace_back();
    while (!rest.Is(1)) {
      if (next == factors.end()) return std::nullopt;
      if (const std::optional<Expr> left = transforms::ExactQuotient(rest, next->extent, facts)) {
        axis.push_back(*next++);
        rest = *left;
        continue;
      }
      const std::optional<Expr> left = transforms::ExactQuotient(next->extent, rest, facts);
      if (!left || next->role != Role::kPlain) return std::nullopt;
      axis.push_back({Role::kPlain, rest});
      next->extent = *left;
      break;
    }
  }
  return next == factors.end() ? std::optional(result) : std::nullopt;
}

Expr Extents::Of(const Factor& factor) const {
  if (factor.role == Role::kPlain) return factor.extent;
  return factor.role == Role::kBatch ? batch : length;
}

shape::Dims Extents::OfFactors(const Layout& layout) const {
  shape::Dims dims;
  for (const Factor& factor : FactorsOf(layout)) dims.push_back(Of(factor));
  return dims;
}

shape::Dims Extents::OfAxes(const Layout& layout) const {
  shape::Dims dims;
  for (const Axis& axis : layout) dims.push_back(batch.context().Product(OfFactors({axis})));
  return dims;
}

}  // namespace pliant::padding
