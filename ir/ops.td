// The `pl` dialect's ops: the whole vocabulary that a model decomposes into.
//
// Nothing broadcasts implicitly. An op's location names the ONNX node that it came from. What an
// op needs of its dims is either provable or tested by a `pl.check` before it. The verifier rejects
// an op whose needs the known facts refute.

include "ir/dialect.td"
include "ir/interfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Pliant_Op<string mnemonic, list<Trait> traits = []> : Op<Pliant_Dialect, mnemonic, traits>;

// A primitive has no side effects and one result. `overrides` names the methods of interfaces.td
// that it implements itself, beside its verifier in ir/primitives.
class Primitive<string mnemonic, string format, list<Trait> traits, list<string> overrides = []>
    : Pliant_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<Methods, overrides>]> {
  let results = (outs Tensor:$result);
  let assemblyFormat = format # " attr-dict `:` functional-type(operands, $result)";
  let hasVerifier = 1;
}

def OneToOne : TraitList<[IsOneToOne, ReadsOnce]>;
def Pointwise : TraitList<[IsPointwise, OneToOne]>;
defvar axis_methods = ["AlignedOperands", "KeepsAxis", "MoveAxes"];

class Source<string mnemonic, string format, list<string> overrides = [], list<Trait> traits = []>
    : Primitive<mnemonic, format, traits # [IsSource], overrides> {
  let assemblyFormat = format # " attr-dict `:` qualified(type($result))";
}

//===- Sources ----------------------------------------------------------------------------------===//

def ConstantOp : Source<"constant", "(`packed` $packed^)? $data", [], [ConstantLike]> {
  let summary = "`packed` asks for the panel layout in the compiled model; `data` stays row-major";
  let description = [{
    A packed u4 matrix is the exception. Its `data` is u8, and holds one column after the other, each
    in as many bytes: two elements to a byte, the first in the low half, and perhaps some spare bytes.
  }];
  let arguments = (ins DataAttr:$data, UnitAttr:$packed);
  let builders = [OpBuilder<(ins "DataAttr":$data, "llvm::ArrayRef<int64_t>":$dims)>];
  let hasFolder = 1;
}

def DimOp : Source<"dim", "$value"> {
  let summary = "An expression's value, as an i64 of rank 0";
  let arguments = (ins ExprAttr:$value);
  let builders = [OpBuilder<(ins "shape::Expr":$value)>];
}

def IotaOp : Source<"iota", "$axis", ["CoordinatesUsed"]> {
  let summary = "Each i64 element is its own position along `axis`";
  let arguments = (ins I64Attr:$axis);
}

//===- Element-wise -----------------------------------------------------------------------------===//

def MapOp : Primitive<"map", "$kind (`relaxed` $relaxed^)? operands", [IsElementwise, Pointwise],
    ["ResultType", "InstructionCount", "FaultMessage"]> {
  let summary = "A function of operands with identical dims";
  let description = [{
    Float arithmetic is correctly rounded, one op at a time. An integer `pow` takes its exponent as
    unsigned, and wraps. `relaxed` allows a kind something more:

    - A `mul` may fuse with the sum that it feeds.
    - A `div` may multiply by the divisor's reciprocal, which is a normal number.
    - An `erf` may err by 3e-5, but is still exactly 1 or -1 in its tails.
    - A `cast` to or from f16 or bf16 is no step of the model, and need not round. It only brings an
      operator's operand or result to the type that the operator computes in.
  }];
  let arguments = (ins MapKind:$kind, Variadic<Tensor>:$inputs, UnitAttr:$relaxed);
  // For every kind but `cast`.
  let builders = [OpBuilder<(ins "MapKind":$kind, "mlir::ValueRange":$inputs)>];
}

//===- Index ops --------------------------------------------------------------------------------===//

def BroadcastOp : Primitive<"broadcast", "operands", [IsView],
    ["DimRequirement", "Fold", "OperandIndex", "AlignedOperands", "KeepsAxis"]> {
  let summary = "Keeps the rank. At run time each input dim is the result's, or 1.";
  let arguments = (ins Tensor:$input);
}

def ReshapeOp : Primitive<"reshape", "operands", [IsView, OneToOne],
    ["DimRequirement", "Fold", "OperandIndex", "ResultIndex"]> {
  let summary = "Keeps the row-major order. Also renames dims that are equal but not identical.";
  let arguments = (ins Tensor:$input);
}

def TransposeOp : Primitive<"transpose", "$permutation operands", [IsView, OneToOne],
    ["ResultType", "Fold", "OperandIndex", "ResultIndex", "MoveAxes"]> {
  let summary = "Result axis i is input axis permutation[i]";
  let arguments = (ins Tensor:$input, DenseI64ArrayAttr:$permutation);
  let builders = [OpBuilder<(ins "mlir::Value":$input, "llvm::ArrayRef<int64_t>":$permutation)>];
}

def SliceOp : Primitive<"slice", "`from` $starts `by` $steps operands", [IsView, ReadsOnce],
    ["DimRequirement", "Fold", "OperandIndex"] # axis_methods> {
  let summary = "result[i] = input[starts + i * steps], which is always in bounds";
  let arguments = (ins Tensor:$input, ExprsAttr:$starts, ExprsAttr:$steps);
}

def WindowOp : Primitive<"window", "$axis `stride` $stride `dilation` $dilation operands", [IsView],
    ["DimRequirement", "OperandIndex", "MoveAxes"]> {
  let summary = "Sliding windows: `axis` becomes two, the window and the tap within it";
  let description = [{
    result[..., w, t, ...] = input[..., w * stride + t * dilation, ...], which is always in bounds.
  }];
  let arguments = (ins Tensor:$input, I64Attr:$axis, I64Attr:$stride, I64Attr:$dilation);
}

def PadOp : Primitive<"pad", "`low` $low operands", [IsElementwise, Selects],
    ["Fold", "OperandIndex", "CoordinatesUsed", "Repeats"] # axis_methods> {
  let summary = "result[i] = input[i - low] where that exists, else `fill`, which has rank 0";
  let arguments = (ins Tensor:$input, Tensor:$fill, ExprsAttr:$low);
}

def ConcatOp : Primitive<"concat", "$axis operands", [IsElementwise, Selects, ReadsOnce],
    ["DimRequirement", "Fold", "OperandIndex", "CoordinatesUsed"] # axis_methods> {
  let summary = "The operands' other dims are identical to the result's";
  let arguments = (ins Variadic<Tensor>:$inputs, I64Attr:$axis);
}

def NibblesOp : Primitive<"nibbles", "operands", [IsElementwise],
    ["ResultType", "DimRequirement", "OperandIndex", "CoordinatesUsed", "Repeats",
     "InstructionCount"]> {
  let summary = "The halves of u8 bytes as i4 or u4 elements, the low half first";
  let description = [{
    Both sides are taken in row-major order, whatever their dims. The result may leave out the high
    half of the last byte.
  }];
  let arguments = (ins Tensor:$input);
}

def GatherOp : Primitive<"gather", "$sources (`nonnegative` $nonnegative^)? operands",
    [IsElementwise], ["DimRequirement", "OperandIndex", "Repeats", "AlignedOperands", "MoveAxes",
     "FaultMessage"]> {
  let summary = "Reads `input` at positions that come from data";
  let description = [{
    Each of `indices` is an i32 or i64 tensor with the result's dims. For result position p, the
    position on input axis a is p[sources[a]], which is in bounds; or, where sources[a] is -1, the
    next of `indices` at p. A negative index counts from the end, unless they must be
    `nonnegative`. One that is still out of bounds fails the call.
  }];
  let arguments = (ins Tensor:$input, Variadic<Tensor>:$indices, DenseI64ArrayAttr:$sources,
                       UnitAttr:$nonnegative);
}

//===- Ops that combine elements ----------------------------------------------------------------===//

def ReduceOp : Primitive<"reduce", "$kind $axes operands", [IsScheduled, ReadsOnce],
    ["ResultType", "Fold", "OperandIndex"] # axis_methods> {
  let summary = "The axes, in increasing order, stay as dims of 1. Not for bool, f16 or bf16.";
  let arguments = (ins ReduceKind:$kind, Tensor:$input, DenseI64ArrayAttr:$axes);
  let builders = [
    OpBuilder<(ins "ReduceKind":$kind, "mlir::Value":$input, "llvm::ArrayRef<int64_t>":$axes)>];
}

def ScanOp : Primitive<"scan", "$kind $axis operands", [IsScheduled],
    ["ResultType", "Repeats"] # axis_methods> {
  let summary = "The running reduction, each element included. Not for bool, f16 or bf16.";
  let arguments = (ins ReduceKind:$kind, Tensor:$input, I64Attr:$axis);
}

def MatmulOp : Primitive<"matmul", "(`in` $precision^)? (`packed` $packed^)? operands",
    [IsScheduled], ["ResultType", "InstructionCount", "Flops"]> {
  let summary = "[batch..., M, K] x [batch..., K, N]. If `packed`, rhs is a packed constant.";
  let description = [{
    The result has the type of the accumulator:

    - f32, of operands that are each f32, f16 or bf16.
    - i32, of u8 x i8. The sums are exact but for wrapping.
    - i32, of i32 x i32, but only until `absorb-dequantization` has run.

    With `scales`, rhs is packed u4 or u8, and stands for the f32 (rhs - zero point) * scale. Each
    `block` rows of a column share a scale and a zero point. `block` is a multiple of 16, and may
    exceed K. `scales` is f32, f16 or bf16 [ceil(N / 16), ceil(K / block), 16], with column n at
    [n / 16, :, n % 16] and zeros past the last. `zero_points` is u8 of the same dims. Without it
    they are all `zero_point`.

    With `runs`, rhs is packed i8. It is a proof of which products can be summed in 16 bits, and
    changes no result. It is u8 [ceil(N / 16), groups], and says for each group of a panel how long
    a run starts there, as ir/panels.h defines it. A kernel tries `block` rows at a time.
    `small_lhs` is a guess that most of lhs is near 0, so that a kernel should seek runs there too.

    With `skips_zeros`, a term whose left factor is 0 may be left out, even if the other is NaN.
  }];
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, Variadic<Tensor>:$parameters, UnitAttr:$packed,
                       DefaultValuedAttr<Precision, "Precision::kFull">:$precision,
                       DefaultValuedAttr<I64Attr, "0">:$block,
                       DefaultValuedAttr<I64Attr, "0">:$zero_point, UnitAttr:$small_lhs,
                       UnitAttr:$skips_zeros);
  // Gives i32 if the operands are integers, and f32 otherwise.
  let builders = [OpBuilder<(ins "mlir::Value":$lhs, "mlir::Value":$rhs,
                                 CArg<"Precision", "Precision::kFull">:$precision)>];
  let extraClassDeclaration = [{
    // What `parameters` can hold. Null where absent.
    mlir::Value scales() { return firstParameterIf(DType::kF32); }
    mlir::Value runs() { return firstParameterIf(DType::kI32); }
    mlir::Value firstParameterIf(DType sums) {
      return getParameters().empty() || getType().getDtype() != sums ? mlir::Value()
                                                                     : getParameters()[0];
    }
    mlir::Value zeroPoints() {
      return getParameters().size() < 2 ? mlir::Value() : getParameters()[1];
    }
  }];
}

def ScatterOp : Primitive<"scatter", "(`by` $combine^)? operands", [IsLibraryCall],
    ["ResultType"]> {
  let summary = "`input`, with each of `updates` written at a flat i64 position, in row-major order";
  let description = [{
    `positions` has the dims of `updates`, or only the first of them. The updates that share one
    then follow each other from there on, and the position is a multiple of their number. All are in
    bounds. With `combine`, which is not for bool, f16 or bf16, an update is combined with what is
    there instead of replacing it.
  }];
  let arguments = (ins Tensor:$input, Tensor:$positions, Tensor:$updates,
                       OptionalAttr<ReduceKind>:$combine);
}

def AppendOp : Primitive<"append", "$axis `held` $held `length` $length operands", [IsLibraryCall],
    ["DimRequirement"]> {
  let summary = "The first rows of `input` along `axis`, then `rows`, then zeros";
  let description = [{
    `starts` is i64, and says how many rows of `input` come first. That is at most `held`, the
    number that it has in use. There is one start for each position on axis 0, or one for all.
    `rows` are cut off where the result has `length`. The result may be longer. If it has the
    memory of `input`, it then keeps what was there:

        input   a b c d . . .      held 4, start 2
        rows    x                  length 5
        result  a b x 0 0 0 0      or, in place,  a b x 0 0 . .

    In place, the input's finite elements may also stay where they are, as in `a b x d 0 . .`.
  }];
  let arguments = (ins Tensor:$input, Tensor:$starts, Tensor:$rows, I64Attr:$axis, ExprAttr:$held,
                       ExprAttr:$length);
}

def ArgSortOp : Primitive<"arg_sort", "$axis (`descending` $descending^)? operands",
    [IsLibraryCall], ["ResultType", "DimRequirement"]> {
  let summary = "The i64 positions that sort `input` stably along `axis`, NaN being greatest";
  let description = [{ The result may be shorter on `axis`, and then has only the first of them. }];
  let arguments = (ins Tensor:$input, I64Attr:$axis, UnitAttr:$descending);
}

def TruePositionsOp : Primitive<"true_positions", "operands", [IsLibraryCall],
    ["ResultType", "DimRequirement"]> {
  let summary = "The flat i64 position of each true element; the result's one dim is their count";
  let arguments = (ins Tensor:$input);
}

//===- Shapes and control flow ------------------------------------------------------------------===//
//
// `bind`, `if` and `loop` define symbols, and each ends a segment of its block. A segment's checks
// all run before its other ops, so their facts hold from the segment's start to the block's end.

def CheckOp : Pliant_Op<"check"> {
  let summary = "Fails the call unless `condition` holds";
  let description = [{
    `message` continues a sentence that begins with the op's origin; {0}, {1}, ... stand for
    `values`. It never contains a name from the model.

    With a `remedy`, the condition is only an assumption. A call that breaks it where `when` holds
    may be valid, and needs the model as compiled with `--assume remedy`. The remedy has the same
    placeholders as the message.
  }];
  let arguments = (ins ExprAttr:$condition, StrAttr:$message, ExprsAttr:$values,
                       OptionalAttr<StrAttr>:$remedy, OptionalAttr<ExprAttr>:$when);
  let assemblyFormat =
      "$condition `else` $message $values (`assume` $remedy^ `when` $when)? attr-dict";
}

def BindOp : Pliant_Op<"bind", [EndsSegment]> {
  let summary = "Sets symbols to the i64 elements of `input`, which for dims are never negative";
  let description = [{
    `limits`, if present, has for each symbol an expression in the inputs' dims that it never exceeds.
    With `first`, `input` may have more elements, and the symbols take those from that one on.
    `deferred` is a promise that only kernels need the symbols, and the sizes of what passes between
    kernels. A device then need not tell the host. It is for the first side of a shortcut.
  }];
  let arguments = (ins Tensor:$input, ExprsAttr:$symbols, OptionalAttr<ExprsAttr>:$limits,
                       OptionalAttr<ExprAttr>:$first, UnitAttr:$deferred);
  let assemblyFormat = [{
    (`deferred` $deferred^)? $symbols (`up_to` $limits^)? `=` $input (`from` $first^)? attr-dict `:`
    qualified(type($input))
  }];
  let builders = [
    OpBuilder<(ins "mlir::Value":$input, "llvm::ArrayRef<shape::Expr>":$symbols), [{
      build($_builder, $_state, input, symbols, ExprsAttr(), ExprAttr(), false);
    }]>];
  let hasVerifier = 1;
}

def IfOp : Pliant_Op<"if", [EndsSegment, SingleBlock]> {
  let summary = "A result dim that is one of `symbols` takes the size that the branch yields";
  let description = [{
    A `shortcut` is a guarded version of the model: its first branch gives what the second would,
    with less work and about as much memory. It is the second that a preview describes.
  }];
  let arguments = (ins ExprAttr:$condition, ExprsAttr:$symbols, UnitAttr:$shortcut);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    (`shortcut` $shortcut^)? $condition `binds` $symbols (`:` `(` type($results)^ `)`)?
    $thenRegion `else` $elseRegion attr-dict
  }];
  let hasRegionVerifier = 1;
}

def LoopOp : Pliant_Op<"loop", [EndsSegment, SingleBlock]> {
  let summary = "Runs its body while `iteration` < `tripCount` and the latest condition holds";
  let description = [{
    The body's arguments carry values from `inits`, then from `pl.continue`. A dim of theirs that
    is one of `symbols` takes the size of the carried value. The first results are the final
    carried values, with the arguments' types. Each further operand of `pl.continue` has dims that
    are known before the loop, and is stacked into a result whose first dim is `iteration`: a dim
    symbol that counts from 0 in the body, and is the number of iterations after it. Or it has the
    rank of its result, and is concatenated along axis 0. The result's dims are then known before
    the loop. Any dim of a stacked or concatenated result may instead be one of `symbols`, which a
    carried value must leave at the right size.
  }];
  let arguments = (ins Variadic<Tensor>:$inits, ExprAttr:$iteration, ExprAttr:$tripCount,
                       ExprAttr:$condition, ExprsAttr:$symbols);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    $iteration `below` $tripCount `while` $condition `binds` $symbols `(` $inits `)` attr-dict `:`
    functional-type($inits, $results) $bodyRegion
  }];
  let extraClassDeclaration = [{
    // Whether `result` is concatenated, to a length that is known before the loop.
    bool Concatenates(mlir::OpResult result);
  }];
  let hasRegionVerifier = 1;
}

def ContinueOp : Pliant_Op<"continue", [Terminator, HasParent<"LoopOp">]> {
  let description = [{
    `starts` is for a loop that carries nothing, never ends early, and concatenates every value. It
    has for each value the row of the result at which it lands. The turns may then run at once.
  }];
  let arguments = (ins ExprAttr:$condition, Variadic<Tensor>:$values,
                       OptionalAttr<ExprsAttr>:$starts);
  let assemblyFormat = "$condition (`at` $starts^)? ($values^ `:` type($values))? attr-dict";
}

def YieldOp : Pliant_Op<"yield", [Pure, Terminator]> {
  let arguments = (ins Variadic<Tensor>:$values);
  let assemblyFormat = "($values^ `:` type($values))? attr-dict";
}

def ModelOp : Pliant_Op<"model", [IsolatedFromAbove, SingleBlock]> {
  let summary = "A whole model: its arguments are the inputs, and it yields the outputs";
  let description = [{
    `inputTypes` is the contract with the caller: each dim is a constant or a dim symbol. The
    arguments' types say the same, but may have been simplified by the model's checks. `defaults`,
    if present, has for each input either `unit` or a pair of a #pl.data and its static type.

    `otherRanks` and `assumed` are the compiled model's fields of those names. `entropy` is two
    symbols that each call sets: its seed and its number.

    `carries` are the outputs that take the place of an input in the next call, as ir/carries.h
    describes them. `positions` is a symbol and the number of positions that a call adds to its
    caches. The symbol is that number too, or at most 1 in a call that wants only the last.
  }];
  let arguments = (ins StrArrayAttr:$inputNames, TypeArrayAttr:$inputTypes,
                       StrArrayAttr:$outputNames, OptionalAttr<ArrayAttr>:$defaults,
                       OptionalAttr<DenseI64ArrayAttr>:$otherRanks, OptionalAttr<StrAttr>:$assumed,
                       OptionalAttr<ExprsAttr>:$entropy,
                       OptionalAttr<ArrayAttr>:$carries, OptionalAttr<ExprsAttr>:$positions);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

//===- Fusion -----------------------------------------------------------------------------------===//

def FusionOp : Pliant_Op<"fusion", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Primitives that share one kernel. Only operands and results are in memory.";
  let arguments = (ins FusionKind:$kind, Variadic<Tensor>:$inputs);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    $kind `(` $inputs `)` attr-dict `:` functional-type($inputs, $results) $bodyRegion
  }];
  let hasRegionVerifier = 1;
}

def StageOp : Primitive<"stage", "operands", [IsScheduled, OneToOne],
    ["ResultType", "OperandIndex", "Flops"]> {
  let summary = "In a stitched kernel: its input, computed once for each tile and kept in scratch";
  let arguments = (ins Tensor:$input);
}
