#include "tests/compiler/codegen/models.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "llvm/ADT/StringExtras.h"
#include "tests/compiler/codegen/compiled_model.h"

namespace pliant::models {
namespace {

using ir::DType;
using ir::MapKind;
using enum ir::MapKind;

struct NamedMap {
  std::string name;
  std::string op;
  std::string type;
};

std::string ModelOf(const std::string& inputs, const std::vector<NamedMap>& maps) {
  std::string body;
  std::vector<std::string> names;
  std::vector<std::string> types;
  for (const NamedMap& map : maps) {
    absl::SubstituteAndAppend(&body, "%$0 = pl.map $1 -> $2 loc(\"$0\")\n", map.name, map.op,
                              map.type);
    names.push_back(map.name);
    types.push_back(map.type);
  }
  return absl::Substitute("pl.model($0) -> [\"$1\"] {\n$2 pl.yield %$3 : $4\n}", inputs,
                          absl::StrJoin(names, "\", \""), body, absl::StrJoin(names, ", %"),
                          absl::StrJoin(types, ", "));
}

std::string VectorOf(DType dtype) { return ir::stringifyDType(dtype).str() + "[n]"; }

std::string Weights(int64_t rows, int64_t columns) {
  return absl::Substitute("pl.constant <f32 \"$0\"> : f32[$1, $2]",
                          llvm::toHex(RandomArray(DType::kF32, {rows, columns}, 99).bytes()), rows,
                          columns);
}

}  // namespace

std::string SoftmaxOps(int axis) {
  return absl::Substitute(R"(
    %max = pl.reduce max [$0] %x : (!x) -> !row
    %maxes = pl.broadcast %max : (!row) -> !x
    %shifted = pl.map sub %x, %maxes : (!x, !x) -> !x
    %exp = pl.map exp %shifted : (!x) -> !x
    %sum = pl.reduce sum [$0] %exp : (!x) -> !row
    %sums = pl.broadcast %sum : (!row) -> !x
    %p = pl.map div %exp, %sums : (!x, !x) -> !x)",
                          axis);
}

std::vector<DType> AllDTypes() {
  std::vector<DType> dtypes;
  for (uint32_t number = 0; number <= ir::getMaxEnumValForDType(); ++number) {
    if (const auto dtype = ir::symbolizeDType(number)) dtypes.push_back(*dtype);
  }
  return dtypes;
}

std::vector<MapKind> KindsFor(DType dtype) {
  std::vector<MapKind> kinds = {kEq, kSelect};
  if (ir::IsNibble(dtype)) return kinds;
  if (!ir::IsFloat(dtype)) kinds.insert(kinds.end(), {kNot, kAnd, kOr, kXor});
  if (dtype == DType::kBool) return kinds;
  kinds.insert(kinds.end(), {kNeg, kAbs, kAdd, kSub, kMul, kDiv, kRem, kPow, kMin, kMax, kLt, kLe});
  if (ir::IsUnsignedInteger(dtype)) kinds.insert(kinds.end(), {kShl, kShr});
  if (ir::IsInteger(dtype)) kinds.push_back(kMod);
  for (auto kind = kExp; ir::IsFloat(dtype) && kind <= kRound;
       kind = static_cast<MapKind>(static_cast<int>(kind) + 1)) {
    kinds.push_back(kind);
  }
  return kinds;
}

std::string Maps(DType dtype, const std::vector<MapKind>& kinds) {
  const std::string type = VectorOf(dtype);
  std::vector<NamedMap> maps;
  for (MapKind kind : kinds) {
    const char* format = "$0 %x, %y : ($1, $1)";
    if (kind <= kAbs || kind == kNot) format = "$0 %x : ($1)";
    if (kind >= kDiv && kind <= kMod) format = "$0 %x, %divisor : ($1, $1)";
    if (kind == kSelect) format = "$0 %c, %x, %y : (bool[n], $1, $1)";
    const std::string name = ir::stringifyMapKind(kind).str();
    maps.push_back({name, absl::Substitute(format, name, type),
                    kind >= kEq && kind <= kLe ? "bool[n]" : type});
  }
  return ModelOf(
      absl::Substitute(R"(%x "x": $0, %y "y": $0, %divisor "divisor": $0, %c "c": bool[n])", type),
      maps);
}

std::string Casts(DType from) {
  std::vector<NamedMap> maps;
  for (DType to : AllDTypes()) {
    maps.push_back({"to_" + ir::stringifyDType(to).str(),
                    absl::StrCat("cast %x : (", VectorOf(from), ")"), VectorOf(to)});
  }
  return ModelOf("%x \"x\": " + VectorOf(from), maps);
}

std::string Transpose(const std::string& dtype) {
  return absl::Substitute(R"(pl.model(%x "x": $0[a, b]) -> ["y"] {
    %y = pl.transpose [1, 0] %x : ($0[a, b]) -> $0[b, a]
    pl.yield %y : $0[b, a]
  })",
                          dtype);
}

std::string Reduce(const std::string& kind, const std::string& dtype, int axis) {
  return absl::Substitute(R"(pl.model(%x "x": $1[r, c]) -> ["y"] {
    %y = pl.reduce $0 [$2] %x : ($1[r, c]) -> $1[$3]
    pl.yield %y : $1[$3]
  })",
                          kind, dtype, axis, axis == 0 ? "1, c" : "r, 1");
}

std::string Softmax() {
  return absl::Substitute(R"(!x = f32[r, c]
  !row = f32[r, 1]
  pl.model(%x "x": !x) -> ["p"] {
    $0
    pl.yield %p : !x
  })",
                          SoftmaxOps(1));
}

std::string Linear(int64_t depth, int64_t columns) {
  return absl::Substitute(R"(!y = f32[m, $1]
  pl.model(%x "x": f32[m, $0], %bias "bias": f32[1, $1]) -> ["y"] {
    %w = $2
    %product = pl.matmul %x, %w : (f32[m, $0], f32[$0, $1]) -> !y
    %biases = pl.broadcast %bias : (f32[1, $1]) -> !y
    %y = pl.map add %product, %biases : (!y, !y) -> !y
    pl.yield %y : !y
  })",
                          depth, columns, Weights(depth, columns));
}

std::string Attention(bool zeroes_nan) {
  return absl::Substitute(R"(!q = f32[h, s, 24]
  !kv = f32[h, t, 24]
  !x = f32[h, s, t]
  !row = f32[h, s, 1]
  pl.model(%q "q": !q, %k "k": !kv, %v "v": !kv, %mask "mask": f32[1, 1, t]) -> ["y"] {
    %keys = pl.transpose [0, 2, 1] %k : (!kv) -> f32[h, 24, t]
    %scores = pl.matmul %q, %keys : (!q, f32[h, 24, t]) -> !x
    %masks = pl.broadcast %mask : (f32[1, 1, t]) -> !x
    %x = pl.map add %scores, %masks : (!x, !x) -> !x
    $0
    %zero = pl.constant <f32 [0.0]> : f32[1, 1, 1]
    %zeros = pl.broadcast %zero : (f32[1, 1, 1]) -> !x
    %is_number = pl.map eq %p, %p : (!x, !x) -> bool[h, s, t]
    %safe = pl.map select %is_number, %p, %zeros : (bool[h, s, t], !x, !x) -> !x
    %y = pl.matmul $1, %v : (!x, !kv) -> !q
    pl.yield %y : !q
  })",
                          SoftmaxOps(2), zeroes_nan ? "%safe" : "%p");
}

std::vector<std::function<double(int64_t)>> HardMasks() {
  return {[](int64_t key) { return key < 200 ? -INFINITY : 0; },
          [](int64_t key) { return key >= 10 && key < 290 ? -INFINITY : 0; },
          [](int64_t key) { return 3.0 * static_cast<double>(key); },
          [](int64_t key) { return -3.0 * static_cast<double>(key); },
          [](int64_t key) { return key == 150 ? NAN : 0; },
          [](int64_t key) { return key == 150 ? INFINITY : 0; }};
}

}  // namespace pliant::models
