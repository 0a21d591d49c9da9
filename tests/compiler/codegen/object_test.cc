// The object file of each level, whether or not this machine can run it.
#include <set>

#include "compiler/codegen/cpu/levels.h"
#include "gmock/gmock.h"
#include "llvm/Object/ObjectFile.h"
#include "ral/kernel_abi.h"
#include "tests/compiler/codegen/compiled_model.h"
#include "tests/compiler/codegen/models.h"

namespace pliant {
namespace {

#define PLIANT_NAME(name) #name,
#define PLIANT_BOTH_NAMES(name) #name, #name "f",
constexpr const char* kImports[] = {PLIANT_KERNEL_MEMORY_IMPORTS(PLIANT_NAME)
                                        PLIANT_KERNEL_UNARY_MATH_IMPORTS(PLIANT_BOTH_NAMES)
                                            PLIANT_KERNEL_BINARY_MATH_IMPORTS(PLIANT_BOTH_NAMES)};

// Adds the symbols that the object needs to `imports`.
void Examine(const proto::Code& code, std::set<std::string>& imports) {
  const auto object = llvm::cantFail(
      llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(code.object(), "kernels")));
  EXPECT_TRUE(object->isELF() && object->isRelocatableObject());
  EXPECT_EQ(object->makeTriple().getArchName().str(), code.architecture());
  std::set<std::string> exports;
  for (const llvm::object::SymbolRef& symbol : object->symbols()) {
    const uint32_t flags = llvm::cantFail(symbol.getFlags());
    if ((flags & llvm::object::SymbolRef::SF_Global) == 0) continue;
    const bool undefined = (flags & llvm::object::SymbolRef::SF_Undefined) != 0;
    (undefined ? imports : exports).insert(llvm::cantFail(symbol.getName()).str());
  }
  EXPECT_EQ(exports, std::set(code.functions().begin(), code.functions().end()));
}

TEST(ObjectTest, EachLevelNeedsOnlyWhatTheKernelAbiLists) {
  std::vector<std::string> texts = {models::Transpose("f32"), models::Reduce("max", "f32", 1),
                                    models::Linear(521, 67), models::Attention(true)};
  for (ir::DType dtype : {ir::DType::kF16, ir::DType::kF64, ir::DType::kU64}) {
    texts.push_back(models::Maps(dtype, models::KindsFor(dtype)));
    texts.push_back(models::Casts(dtype));
  }
  for (const codegen::cpu::Level& target : codegen::cpu::Levels()) {
    if (target.extends != nullptr) continue;
    SCOPED_TRACE(target.level);
    std::set<std::string> imports;
    for (const std::string& text : texts) {
      const CompiledModel model(text, {.cpu_levels = {target.level}, .versions = false});
      EXPECT_EQ(model.program().code(0).architecture(), target.architecture);
      Examine(model.program().code(0), imports);
    }
    EXPECT_TRUE(imports.contains("sin") && imports.contains("pow"));
    for (const char* name : kImports) imports.erase(name);
    EXPECT_THAT(imports, ::testing::IsEmpty());
  }
}

}  // namespace
}  // namespace pliant
