#include "tests/compiler/codegen/stand_ins.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <sstream>
#include <string>

#include "compiler/codegen/cpu/back_end.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

namespace LLVM = mlir::LLVM;
using codegen::cpu::Level;

// One operand or result.
struct Register {
  template <typename T>
  T Get(int i = 0) const {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes + i * sizeof(T), sizeof(T));
    return value;
  }
  template <typename T>
  void Set(int i, T value) {
    std::memcpy(bytes + i * sizeof(T), &value, sizeof(T));
  }

  char bytes[64];
};

// The result takes the place of the first operand.
using StandIn = void (*)(Register* operands);

void AddBytes(Register& sums, int lane, const Register& a, int word, const Register& b) {
  auto sum = sums.Get<uint32_t>(lane);
  for (int i = 0; i < 4; ++i) sum += a.Get<uint8_t>(4 * word + i) * b.Get<int8_t>(4 * lane + i);
  sums.Set(lane, sum);
}

float Flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

void AddHalves(Register& sums, int lane, const Register& a, int word, const Register& b) {
  const auto widen = [](uint32_t half) { return Flushed(std::bit_cast<float>(half << 16)); };
  auto sum = sums.Get<float>(lane);
  for (int i : {1, 0}) {
    sum = Flushed(
        std::fma(widen(a.Get<uint16_t>(2 * word + i)), widen(b.Get<uint16_t>(2 * lane + i)), sum));
  }
  sums.Set(lane, sum);
}

template <auto kAdd>
void DotProduct(Register* x) {
  for (int lane = 0; lane < 16; ++lane) kAdd(x[0], lane, x[1], lane, x[2]);
}

void SaturatingPairs(Register* x) {
  for (int i = 0; i < 64; i += 2) {
    const int sum = x[0].Get<uint8_t>(i) * x[1].Get<int8_t>(i) +
                    x[0].Get<uint8_t>(i + 1) * x[1].Get<int8_t>(i + 1);
    x[0].Set(i / 2, static_cast<int16_t>(std::clamp(sum, INT16_MIN, INT16_MAX)));
  }
}

void Pairs(Register* x) {
  for (int i = 0; i < 32; i += 2) {
    const auto product = [&](int j) {
      return static_cast<uint32_t>(x[0].Get<int16_t>(j) * x[1].Get<int16_t>(j));
    };
    x[0].Set(i / 2, product(i) + product(i + 1));
  }
}

void Narrow(Register* x) {
  for (int i = 0; i < 16; ++i) {
    const float wide = Flushed(x[0].Get<float>(i));
    const auto bits = std::bit_cast<uint32_t>(wide);
    x[0].Set<uint16_t>(
        i, std::isnan(wide) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  }
}

void Scale(Register* x) {
  for (int i = 0; i < 16; ++i) {
    x[0].Set<float>(i, x[0].Get<float>(i) * std::exp2(double{std::floor(x[1].Get<float>(i))}));
  }
}

// A tile that is not configured has no rows, and the real instructions then fault.
struct Tile {
  int height = 0;
  Register rows[16];
};
thread_local Tile tiles[8];

Tile& TileAt(const Register& number) {
  Tile& tile = tiles[number.Get<uint8_t>()];
  PLIANT_CHECK(tile.height > 0);
  return tile;
}

void Configure(Register* x) {
  const auto& settings = *x[0].Get<const Register*>();
  PLIANT_CHECK(settings.Get<uint8_t>() == 1);
  for (int i = 0; i < 8; ++i) {
    tiles[i] = {settings.Get<uint8_t>(48 + i)};
    PLIANT_CHECK(tiles[i].height > 0 && tiles[i].height <= 16 &&
                 settings.Get<uint16_t>(8 + i) == sizeof(Register));
  }
}

template <bool kLoads>
void MoveTile(Register* x) {
  Tile& tile = TileAt(x[0]);
  for (int r = 0; r < tile.height; ++r) {
    char* memory = x[1].Get<char*>() + r * x[2].Get<int64_t>();
    std::memcpy(kLoads ? tile.rows[r].bytes : memory, kLoads ? memory : tile.rows[r].bytes,
                sizeof(Register));
  }
}

template <auto kAdd>
void MultiplyTiles(Register* x) {
  Tile& sums = TileAt(x[0]);
  const Tile& lhs = TileAt(x[1]);
  const Tile& rhs = TileAt(x[2]);
  PLIANT_CHECK(sums.height == lhs.height && rhs.height == 16);
  for (int r = 0; r < sums.height; ++r) {
    for (int i = 0; i < 16 * 16; ++i)
      kAdd(sums.rows[r], i % 16, lhs.rows[r], i / 16, rhs.rows[i / 16]);
  }
}

StandIn StandInFor(llvm::StringRef intrinsic) {
  static const auto* const kStandIns = new std::map<llvm::StringRef, StandIn>{
      {"llvm.x86.avx512.vpdpbusd.512", DotProduct<AddBytes>},
      {"llvm.x86.avx512.vpdpbusd.256", DotProduct<AddBytes>},
      {"llvm.x86.avx512bf16.dpbf16ps.512", DotProduct<AddHalves>},
      {"llvm.x86.avx512.pmaddubs.w.512", SaturatingPairs},
      {"llvm.x86.avx512.pmaddw.d.512", Pairs},
      {"llvm.x86.avx512bf16.cvtneps2bf16.512", Narrow},
      {"llvm.x86.avx512.mask.scalef.ps.512", Scale},
      {"llvm.x86.ldtilecfg", Configure},
      {"llvm.x86.tilerelease", [](Register*) { std::ranges::fill(tiles, Tile()); }},
      {"llvm.x86.tilezero", [](Register* x) { std::ranges::fill(TileAt(x[0]).rows, Register()); }},
      {"llvm.x86.tileloadd64", MoveTile<true>},
      {"llvm.x86.tilestored64", MoveTile<false>},
      {"llvm.x86.tdpbusd", MultiplyTiles<AddBytes>},
      {"llvm.x86.tdpbf16ps", MultiplyTiles<AddHalves>}};
  const auto found = kStandIns->find(intrinsic);
  return found == kStandIns->end() ? nullptr : found->second;
}

void ReplaceIntrinsics(mlir::FunctionOpInterface function) {
  constexpr int kMostOperands = 5;
  mlir::OpBuilder b(function.getContext());
  const mlir::Location at = function.getLoc();
  const auto pointer = LLVM::LLVMPointerType::get(b.getContext());
  const auto number = [&](int64_t n) -> mlir::Value {
    return LLVM::ConstantOp::create(b, at, b.getI64Type(), n);
  };
  mlir::Value registers;
  function.walk([&](LLVM::CallIntrinsicOp call) {
    const StandIn stand_in = StandInFor(call.getIntrin());
    if (stand_in == nullptr) return;
    if (!registers) {
      b.setInsertionPointToStart(&function.getFunctionBody().front());
      registers =
          LLVM::AllocaOp::create(b, at, pointer, b.getI8Type(),
                                 number(kMostOperands * sizeof(Register)), sizeof(Register));
    }
    b.setInsertionPoint(call);
    for (auto [i, operand] : llvm::enumerate(call.getArgs())) {
      const mlir::Value offset = number(static_cast<int64_t>(i * sizeof(Register)));
      LLVM::StoreOp::create(b, at, operand,
                            LLVM::GEPOp::create(b, at, pointer, b.getI8Type(), registers, offset));
    }
    const mlir::Value address =
        LLVM::IntToPtrOp::create(b, at, pointer, number(std::bit_cast<int64_t>(stand_in)));
    const auto type =
        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), {pointer});
    LLVM::CallOp::create(b, at, type, mlir::ValueRange{address, registers});
    for (mlir::Value result : call->getResults()) {
      result.replaceAllUsesWith(LLVM::LoadOp::create(b, at, result.getType(), registers));
    }
    call.erase();
  });
}

const Level& Avx2() { return *codegen::cpu::FindLevel("x86-64-v3").value(); }

absl::StatusOr<proto::Artifact> CompileForLevel(ir::ModelOp model, const CompileOptions& options) {
  if (options.target != "cpu" || options.cpu_levels.size() != 1)
    return CompileModel(model, options);
  Level target = *codegen::cpu::FindLevel(options.cpu_levels.front()).value();
  if (!NeedsStandIns(target)) return CompileModel(model, options);
  target.stand_in = [](mlir::Operation* module) {
    module->walk(ReplaceIntrinsics);
    return &Avx2();
  };
  return CompileModelFor(codegen::cpu::CreateBackEndsFor(&target, options.precision), model,
                         options);
}

}  // namespace

bool NeedsStandIns(const Level& level) {
  return !level.RunsHere() && Avx2().RunsHere() && level.architecture == Avx2().architecture;
}

absl::StatusOr<proto::Artifact> CompileWithStandIns(ir::ModelOp model, CompileOptions options) {
  std::ostringstream explanation;
  options.explain = &explanation;
  absl::StatusOr<proto::Artifact> artifact = CompileForLevel(model, options);
  if (explanation.view().find("bug in Pliant") == std::string::npos) return artifact;
  return absl::InternalError(explanation.str());
}

}  // namespace pliant
