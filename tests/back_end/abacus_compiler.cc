// The compiler's half of the abacus: a target, and one schedule.
#include <optional>

#include "absl/strings/str_format.h"
#include "compiler/back_ends.h"
#include "ir/data.h"
#include "tests/back_end/abacus.h"

namespace abacus {
namespace {

namespace codegen = pliant::codegen;
namespace ir = pliant::ir;
namespace shape = pliant::shape;

// Appends the instructions that push an element of `value`. Returns false if there are none.
bool Push(mlir::Value value, std::string& line) {
  if (ir::DTypeOf(value) != ir::DType::kF32) return false;
  if (auto operand = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    absl::StrAppendFormat(&line, "load %d ", operand.getArgNumber());
    return true;
  }
  if (const ir::DataAttr splat = ir::SplatOf(value)) {
    absl::StrAppendFormat(&line, "const %.9g ", ir::FloatAt(splat, 0));
    return true;
  }
  using enum ir::MapKind;
  auto map = value.getDefiningOp<ir::MapOp>();
  if (!map || !llvm::is_contained({kAdd, kSub, kMul}, map.getKind())) return false;
  if (!Push(map.getInputs()[0], line) || !Push(map.getInputs()[1], line)) return false;
  line += ir::stringifyMapKind(map.getKind()).str() + " ";
  return true;
}

class AbacusBackEnd : public codegen::BackEnd {
 public:
  const codegen::Target& target() const override { return target_; }

  std::vector<codegen::Schedule> Schedules() override {
    return {std::bind_front(&AbacusBackEnd::Arithmetic, this)};
  }

  absl::Status Finish(codegen::KernelModule& /*module*/, const codegen::Dump& /*dump*/,
                      pliant::proto::Code& code) override {
    for (size_t i = 0; i < lines_.size(); ++i) code.add_functions(absl::StrFormat("line_%d", i));
    code.set_object(llvm::join(lines_, "\n"));
    return absl::OkStatus();
  }

 private:
  codegen::Offer Arithmetic(const codegen::Kernel& kernel) {
    std::string line;
    size_t buffer = kernel.fusion->getNumOperands();
    for (const mlir::Value result : kernel.results()) {
      if (!kernel.Is(ir::FusionKind::kLoop) || !Push(result, line)) {
        return codegen::Offer(absl::UnimplementedError("an abacus only adds and multiplies"));
      }
      absl::StrAppendFormat(&line, "store %d ", buffer++);
    }
    const auto function = static_cast<uint32_t>(lines_.size());
    lines_.push_back(line);

    const shape::Expr count = ir::TypeOf(kernel.results()[0]).elementCount();
    const auto in_items_of = [=](int64_t elements) {
      return [=](codegen::VersionBuilder& version) {
        shape::ExprContext& context = count.context();
        version.launches().push_back({.function = function,
                                      .scalars = {context.Constant(elements)},
                                      .work = shape::FloorDiv(count, elements),
                                      .item_cost = context.Constant(elements),
                                      .scratch_bytes = context.Constant(0)});
      };
    };
    const int64_t lanes = kernel.target.lanes;
    return {{.name = "whole rods",
             .build = in_items_of(lanes),
             .guard = shape::Equal(shape::Mod(count, lanes), 0)},
            {.name = "single beads", .build = in_items_of(1)}};
  }

  const codegen::Target target_ = {.name = "abacus",
                                   .level = "wood",
                                   .architecture = "beads",
                                   .abi_version = 1,
                                   .memory = {.is_the_hosts = false},
                                   .lanes = 10};
  std::vector<std::string> lines_;
};

}  // namespace

void RegisterBackEnd() {
  pliant::RegisterBackEnd("abacus", [](const pliant::CompileOptions& /*options*/) {
    codegen::BackEnds back_ends;
    back_ends.push_back(std::make_unique<AbacusBackEnd>());
    return back_ends;
  });
}

}  // namespace abacus
