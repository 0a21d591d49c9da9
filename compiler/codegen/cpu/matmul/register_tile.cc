#include "compiler/codegen/cpu/matmul/register_tile.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/codegen/cpu/matmul/bands.h"

namespace pliant::codegen::cpu {
namespace {

struct TileShape {
  int64_t rows = 0;
  int64_t vectors = 0;
  // Each iteration prefetches so many times from each of so many panels.
  int64_t prefetches = 0;
  int64_t prefetched_panels = 0;
};

// The function for one shape.
class TileFunction {
 public:
  TileFunction(Builder& b, const TileForm& form, const TileShape& shape, const TileArguments& x)
      : b_(b),
        form_(form),
        product_(form.product),
        instruction_(*form.product.instruction),
        shape_(shape),
        x_(x),
        reader_(b, form.product, form.panel_width, x.panels),
        widener_(b, instruction_),
        in_pairs_(instruction_.shape == Instruction::Shape::kPairs),
        // An unsigned instruction sees signed weights 128 too great. One more column, with 128 in
        // every row, sums the excess.
        columns_(shape.vectors + (product_.Flips() && product_.lhs_block == 0 ? 1 : 0)) {}

  // Here `prefetch_pace` is the bytes from each prefetch to the next in the same panel.
  void EmitBody() {
    for (int64_t r = 0; r < shape_.rows; ++r) {
      row_offsets_.push_back(b_.Load(b_.I64(), b_.Address(x_.row_offsets, b_.I64(), r)));
    }
    if (product_.lhs_block != 0) return EmitBlocks();
    if (product_.run != 0) return EmitRuns();
    const int64_t depth = form_.IterationDepth();
    const Value whole = b_.And(x_.depth, -depth);
    Values sums = Zeros();
    sums.append({x_.panels.values, x_.prefetch});
    sums = b_.For(0, whole, depth, sums,
                  [&](Value k, ValueRange carried) { return Iterate(k, carried); });
    sums.pop_back_n(2);
    if (depth > product_.Granule()) {
      sums = b_.For(whole, x_.depth, product_.Granule(), sums, [&](Value k, ValueRange carried) {
        return Step(k, reader_.FromStep(k).values, 0, carried);
      });
    }
    sums = ByRows(sums);
    const auto store = [&](bool accumulate) {
      ForEachSum([&](int64_t r, int64_t v, Value address) {
        Value sum = sums[r * columns_ + v];
        if (columns_ > shape_.vectors) sum = b_.Sub(sum, sums[r * columns_ + shape_.vectors]);
        b_.Store(accumulate ? b_.Add(b_.Load(sum.getType(), address), sum) : sum, address);
      });
    };
    b_.If(x_.accumulate, [&] { store(true); });
    b_.If(b_.Not(x_.accumulate), [&] { store(false); });
  }

 private:
  mlir::Type Word(ir::DType dtype) { return dtype == ir::DType::kF32 ? b_.F32() : b_.IntType(32); }

  Values Zeros() {
    const int64_t rows = in_pairs_ ? llvm::alignTo(shape_.rows, 2) : shape_.rows;
    return Values(rows * columns_, b_.Splat(b_.Constant(0, Word(instruction_.sums))));
  }

  void ForEachSum(llvm::function_ref<void(int64_t r, int64_t v, Value address)> action) {
    for (int64_t r = 0; r < shape_.rows; ++r) {
      for (int64_t v = 0; v < shape_.vectors; ++v) {
        action(r, v,
               b_.Address(x_.sums, b_.F32(),
                          r * form_.sums_stride.value_or(kBandWidth) + v * b_.lanes()));
      }
    }
  }

  // In pairs, the registers of rows r and r + 1 hold the first two and the last two columns of
  // both.
  Values ByRows(Values sums) {
    for (int64_t r = 0; in_pairs_ && r < shape_.rows; r += 2) {
      for (int64_t i = r * columns_; i < (r + 1) * columns_; ++i) {
        const Value first = b_.Shuffle(sums[i], sums[i + columns_], {0, 1, 4, 5});
        sums[i + columns_] = b_.Shuffle(sums[i], sums[i + columns_], {2, 3, 6, 7});
        sums[i] = first;
      }
    }
    return sums;
  }

  // The word that is `later` words after step `k`.
  Value LhsAddress(int64_t r, Value k, int64_t later) {
    const Value step = form_.unit_lhs_step ? b_.Int(4) : x_.lhs_step;
    const Value first =
        form_.unit_lhs_step ? b_.Mul(k, 4 / instruction_.word_depth()) : b_.Mul(k, x_.lhs_step);
    return b_.Offset(b_.Offset(b_.Offset(x_.lhs, row_offsets_[r]), first), b_.Mul(step, later));
  }

  // What the instruction takes of the left operand for the registers of row `r`. An odd last row
  // is paired with itself.
  Value Lhs(int64_t r, Value k, int64_t later) {
    if (!in_pairs_) return b_.LoadInOrder(Word(instruction_.lhs), LhsAddress(r, k, later));
    const auto two_words = [&](int64_t row) {
      return b_.LoadInOrder(mlir::VectorType::get(2, b_.IntType(32)), LhsAddress(row, k, later));
    };
    const Value first = two_words(r);
    return b_.Shuffle(first, r + 1 < shape_.rows ? two_words(r + 1) : first, {0, 1, 2, 3});
  }

  // The words of a granule of vector `v`, as the instruction takes them.
  Values Rhs(int64_t v, Value k, Value position, int64_t later) {
    constexpr int64_t kFlippedZeros = 0x80808080;
    if (v == shape_.vectors) return {b_.Splat(b_.Constant(kFlippedZeros, b_.IntType(32)))};
    const int64_t column = v * b_.lanes();
    const Scaling scaling = product_.Dequantizes() ? reader_.ScalingAt(k, column) : Scaling();
    Values words;
    for (int64_t step = 0; step < product_.Granule(); step += ir::RowsInGroup(product_.stored)) {
      words.append(
          reader_.Words(b_.Offset(position, reader_.BytesFor(later + step)), column, scaling));
    }
    for (size_t w = 0; in_pairs_ && w < words.size(); w += 2) {
      const Value first = b_.Shuffle(words[w], words[w + 1], {0, 4, 1, 5});
      words[w + 1] = b_.Shuffle(words[w], words[w + 1], {2, 6, 3, 7});
      words[w] = first;
    }
    return words;
  }

  // Multiplies the granule that starts at step `k` + `later`. `position` is at step `k`. Each value
  // is loaded at its first use, and the longer side is the outer loop, so that only the shorter
  // side's values need registers for a whole word. A `mask` keeps some bits of each word of
  // weights.
  Values Step(Value k, Value position, int64_t later, Values sums, Value mask = {}) {
    const int64_t together = instruction_.words();
    const int64_t rows = llvm::divideCeilSigned(shape_.rows, together);
    const bool by_rows = shape_.rows >= shape_.vectors;
    std::vector<Values> columns(columns_);
    for (int64_t w = 0; w * instruction_.word_depth() < product_.Granule(); w += together) {
      Values factors(rows);
      for (int64_t i = 0; i < rows * columns_; ++i) {
        const int64_t r = by_rows ? i / columns_ : i % rows;
        const int64_t v = by_rows ? i % columns_ : i / rows;
        if (columns[v].empty()) {
          columns[v] = Rhs(v, k, position, later);
          for (Value& word : columns[v]) word = mask ? b_.And(word, mask) : word;
        }
        if (!factors[r]) factors[r] = Lhs(r * together, k, later / instruction_.word_depth() + w);
        for (int64_t half = 0; half < together; ++half) {
          Value& sum = sums[(r * together + half) * columns_ + v];
          sum = EmitInstruction(b_, instruction_, sum, factors[r], columns[v][w + half]);
        }
      }
    }
    return sums;
  }

  // After the sums come the address in the panels, and the one to prefetch.
  Values Iterate(Value first, ValueRange carried) {
    Values sums = carried.drop_back(2);
    const Value position = carried[sums.size()];
    Value prefetch = carried.back();
    const int64_t panels = shape_.prefetched_panels;
    const int64_t depth = form_.IterationDepth();
    const int64_t granule = product_.Granule();
    for (int64_t step = 0, issued = 0; step < depth; step += granule) {
      for (; issued * depth < (step + granule) * shape_.prefetches * panels; ++issued) {
        b_.PrefetchToL2(b_.Offset(prefetch, b_.Mul(x_.prefetch_stride, issued % panels)));
        if (issued % panels + 1 == panels) prefetch = b_.Offset(prefetch, x_.prefetch_pace);
      }
      sums = Step(first, position, step, sums);
    }
    sums.append({b_.Offset(position, reader_.BytesFor(depth)), prefetch});
    return sums;
  }

  // For forms whose registers hold only a part of the sums, so that the totals stay in memory.
  void StartTotals() {
    b_.If(b_.Not(x_.accumulate), [&] {
      ForEachSum([&](int64_t, int64_t, Value address) {
        b_.Store(b_.Splat(b_.Constant(0, b_.F32())), address);
      });
    });
  }

  // How many steps from `k` on either operand proves to fit 16 bits.
  Value RunAt(Value k) {
    Value groups = reader_.RunAt(k, shape_.vectors * b_.lanes());
    if (product_.has_lhs_runs) {
      const Value place = b_.Offset(x_.lhs_runs, b_.Apply(Binary::kDivU, k, product_.Granule()));
      groups = b_.Max(groups, b_.Load(b_.IntType(8), place));
    }
    return b_.Mul(b_.Convert(groups, b_.I64()), product_.Granule());
  }

  void EmitRuns() {
    StartTotals();
    const int64_t run = product_.run;
    b_.For(0, x_.depth, run, {x_.panels.values, x_.prefetch}, [&](Value k, ValueRange at) {
      const Value left = b_.Sub(x_.depth, k);
      const Value is_short = b_.Less(b_.Min(RunAt(k), left), run);
      b_.If(b_.Not(is_short), [&] {
        Values sums = Zeros();
        sums.append(at.begin(), at.end());
        AddRun(Iterate(k, sums));
      });
      b_.If(is_short, [&] { EmitShortRuns(k, b_.Add(k, b_.Min(left, run))); });
      return Values{b_.Offset(at[0], reader_.BytesFor(run)),
                    b_.Offset(at[1], b_.Mul(x_.prefetch_pace, shape_.prefetches))};
    });
  }

  // A group that is no run goes in two parts, its even rows and its odd ones. A single product
  // always fits 16 bits.
  void EmitShortRuns(Value begin, Value end) {
    constexpr int64_t kEvenRows = 0x00FF00FF;
    const int64_t group = product_.Granule();
    b_.While(begin, end, [&](Value first) {
      const Value length = RunAt(first);
      const Value next = b_.Min(b_.Add(first, b_.Max(length, group)), end);
      const auto step = [&](Value k, ValueRange sums, Value mask = {}) {
        return Step(k, reader_.FromStep(k).values, 0, sums, mask);
      };
      b_.If(b_.Less(0, length),
            [&] { AddRun(b_.For(b_.Add(first, group), next, group, step(first, Zeros()), step)); });
      b_.If(b_.Equal(length, 0), [&] {
        b_.For(0, 16, 8, [&](Value shift) {
          const Value mask = b_.Apply(Binary::kShl, kEvenRows, b_.Convert(shift, b_.IntType(32)));
          AddRun(step(first, Zeros(), mask));
        });
      });
      return next;
    });
  }

  void AddRun(const Values& sums) {
    widener_.Start();
    ForEachSum([&](int64_t r, int64_t v, Value address) {
      const Value sum = widener_.Widen(sums[r * columns_ + v]);
      b_.Store(b_.Add(sum, b_.LoadInOrder(sum.getType(), address)), address);
    });
  }

  void EmitBlocks() {
    StartTotals();
    const int64_t block = product_.lhs_block;
    const int64_t depth = form_.IterationDepth();
    b_.For(0, x_.depth, block, {x_.panels.values, x_.prefetch}, [&](Value k, ValueRange at) {
      Values sums = Zeros();
      sums.append(at.begin(), at.end());
      sums = depth == block
                 ? Iterate(k, sums)
                 : b_.For(k, b_.Add(k, block), depth, sums,
                          [&](Value step, ValueRange carried) { return Iterate(step, carried); });
      AddBlock(k, ByRows(sums));
      return Values(llvm::ArrayRef(sums).take_back(2));
    });
  }

  // total += (sum + row's offset * zero point) * (row's scale * column's scale)
  void AddBlock(Value k, const Values& sums) {
    const Value note = b_.Mul(b_.Apply(Binary::kDivU, k, product_.lhs_block), 4);
    std::vector<Scaling> columns;
    for (int64_t v = 0; v < shape_.vectors; ++v) {
      Scaling& column = columns.emplace_back(reader_.ScalingAt(k, v * b_.lanes()));
      if (product_.Flips()) column.zero_point = b_.Sub(column.zero_point, 128);
      // A band's scales are too few for the CPU's own prefetcher to notice.
      if (form_.prefetches > 0 && v * b_.lanes() % ir::kPanelWidth == 0)
        reader_.PrefetchScaling(k, v * b_.lanes() + kBandWidth);
    }
    Scaling row;
    widener_.Start();
    ForEachSum([&](int64_t r, int64_t v, Value address) {
      const auto load = [&](Value base) {
        return b_.LoadInOrder(b_.F32(), b_.Offset(b_.Offset(base, note), row_offsets_[r]));
      };
      if (v == 0) row = {load(x_.lhs_scales), load(x_.lhs_offsets)};
      const Value sum = b_.Convert(widener_.Widen(sums[r * columns_ + v]), b_.F32());
      const Value centred = b_.Add(sum, b_.Mul(row.zero_point, columns[v].zero_point));
      const Value total = b_.LoadInOrder(sum.getType(), address);
      b_.Store(b_.Fma(centred, b_.Mul(row.scale, columns[v].scale), total), address);
    });
  }

  Builder& b_;
  const TileForm& form_;
  const ProductForm& product_;
  const Instruction& instruction_;
  const TileShape shape_;
  const TileArguments x_;
  const PanelReader reader_;
  SumWidener widener_;
  const bool in_pairs_;
  const int64_t columns_;  // Registers for each row
  Values row_offsets_;
};

void Switch(Builder& b, Value value, const std::set<int64_t>& cases,
            llvm::function_ref<void(int64_t)> body) {
  if (cases.size() == 1) return body(*cases.begin());
  for (int64_t each : cases) b.If(b.Equal(value, each), [&] { body(each); });
}

// Few rows leave registers for more columns, without which the FMAs would wait for each other.
TileShape WidestTile(const Target& target, const TileForm& form, int64_t rows) {
  const ProductForm& product = form.product;
  // A group that is split up stays in a register of its own, beside the sums.
  const bool splits = ir::RowsInGroup(product.stored) > product.instruction->word_depth();
  const int64_t held = llvm::alignTo(rows, product.instruction->words()) + (splits ? 2 : 0);
  TileShape shape = {rows, target.tile_vectors};
  while (2 * shape.vectors * target.lanes <= kBandWidth &&
         2 * shape.vectors * held <= target.tile_rows * target.tile_vectors) {
    shape.vectors *= 2;
  }
  // One row reads all of a band's panels side by side, and then the CPU's own prefetcher does best.
  if (form.prefetches == 0 || (rows == 1 && shape.vectors * target.lanes == kBandWidth))
    return shape;
  // A tile this short is its block's only one, so it must fetch as much as it uses.
  const int64_t panels = kBandWidth / form.panel_width;
  const int64_t used = form.IterationDepth() * kBandWidth * form.weight_bits / 8 / kCacheLine;
  const int64_t in_band =
      std::max(2 * rows <= target.tile_rows ? used : used * form.prefetches / 16, panels);
  const int64_t in_pass = in_band * shape.vectors * target.lanes / kBandWidth;
  // Where memory is the limit, each pass keeps all of the band's streams going. Where it is not, a
  // pass saves instructions by fetching only for its own panels.
  shape.prefetched_panels = in_band > panels ? panels : in_pass;
  shape.prefetches = std::max<int64_t>(in_pass / shape.prefetched_panels, 1);
  return shape;
}

// A band may be wider than the registers hold, and then takes several passes.
void EmitPasses(Builder& b, const TileForm& form, const TileShape& widest,
                const TileArguments& arguments) {
  std::set<int64_t> widths;
  for (int64_t vectors : form.vectors) {
    widths.insert(std::min(vectors, widest.vectors));
    widths.insert((vectors - 1) % widest.vectors + 1);
  }
  const bool shares_panels = widest.prefetched_panels * form.panel_width == kBandWidth;
  const int64_t passes = shares_panels ? kBandWidth / (widest.vectors * b.lanes()) : 1;
  const int64_t prefetches = std::max<int64_t>(widest.prefetches, 1);
  const Value pace = b.Min(b.CeilDiv(arguments.prefetch_pace, passes * prefetches), kCacheLine);
  const Value prefetched_by_pass = b.Mul(
      b.Apply(Binary::kDivU, arguments.depth, form.IterationDepth()), b.Mul(pace, prefetches));
  b.For(0, arguments.vectors, widest.vectors, [&](Value first) {
    TileArguments part = arguments;
    const Value column = b.Mul(first, b.lanes());
    part.panels = PanelReader(b, form.product, form.panel_width, part.panels).FromColumn(column);
    part.sums = b.Address(part.sums, b.F32(), column);
    part.prefetch = b.Offset(
        part.prefetch,
        shares_panels
            ? b.Mul(b.Apply(Binary::kDivU, first, widest.vectors), prefetched_by_pass)
            : b.Mul(b.Apply(Binary::kDivU, column, form.panel_width), part.prefetch_stride));
    part.prefetch_pace = pace;
    Switch(b, b.Min(b.Sub(part.vectors, first), widest.vectors), widths, [&](int64_t vectors) {
      TileShape shape = widest;
      shape.vectors = vectors;
      const std::string stem = absl::StrCat("tile_", shape.rows, "x", shape.vectors, "_prefetch",
                                            shape.prefetches, "x", shape.prefetched_panels);
      CallTileFunction(b, stem, form, part, [&](const TileArguments& given) {
        TileFunction(b, form, shape, given).EmitBody();
      });
    });
  });
}

// Those that are set, with the ones that the loop uses first.
std::vector<Value*> FieldsOf(TileArguments& x) {
  std::vector<Value*> fields = {
      &x.depth,         &x.lhs,           &x.row_offsets,        &x.panels.values,
      &x.sums,          &x.accumulate,    &x.panels.panel_size,  &x.prefetch,
      &x.prefetch_pace, &x.lhs_step,      &x.prefetch_stride,    &x.rows,
      &x.vectors,       &x.panels.scales, &x.panels.zero_points, &x.panels.blocks,
      &x.panels.first,  &x.lhs_scales,    &x.lhs_offsets,        &x.panels.runs,
      &x.lhs_runs};
  llvm::erase_if(fields, [](const Value* field) { return !*field; });
  return fields;
}

}  // namespace

int64_t TileForm::IterationDepth() const {
  constexpr int64_t kWords = 4;
  constexpr int64_t kLongestUnrolledBlock = 32;
  if (product.run != 0) return product.run;
  if (product.lhs_block != 0 && product.instruction->word_depth() == 4)
    return std::gcd(product.lhs_block, kLongestUnrolledBlock);
  return std::max(kWords * product.instruction->word_depth(), product.Granule());
}

void CallTileFunction(Builder& b, const std::string& stem, const TileForm& form,
                      const TileArguments& arguments,
                      llvm::function_ref<void(const TileArguments&)> body) {
  const std::string name =
      absl::StrCat(stem, "_", form.product.Name(), "_panel", form.panel_width,
                   form.unit_lhs_step ? "" : "_stepped",
                   form.sums_stride ? absl::StrCat("_sums", *form.sums_stride) : "",
                   form.is_decoded ? absl::StrCat("_from", form.weight_bits) : "");
  TileArguments given = arguments;
  const std::vector<Value*> fields = FieldsOf(given);
  Values values;
  for (const Value* field : fields) values.push_back(*field);
  b.CallPrivate(name, values, [&](ValueRange parameters) {
    for (auto [field, value] : llvm::zip_equal(fields, parameters)) *field = value;
    // Panels that are prefetched as they are read then need no register more.
    if (!form.is_decoded) given.prefetch_stride = given.panels.panel_size;
    body(given);
  });
}

// The choice among shapes is a function too, so that each kernel has one call.
void EmitRegisterTile(Builder& b, const Target& target, const TileForm& form,
                      const TileArguments& arguments) {
  const std::string stem =
      absl::StrCat("tiles_", absl::StrJoin(form.rows, "_"), "_by_",
                   absl::StrJoin(form.vectors, "_"), "_prefetch", form.prefetches);
  CallTileFunction(b, stem, form, arguments, [&](const TileArguments& given) {
    Switch(b, given.rows, form.rows,
           [&](int64_t rows) { EmitPasses(b, form, WidestTile(target, form, rows), given); });
  });
}

}  // namespace pliant::codegen::cpu
