// The `pk` dialect: kernels that users write, and their launches.
//
// A kernel describes one program of a grid. Its values are blocks: tensors of at most two axes whose
// dims are powers of two. The `pl` primitives constant, iota, map, broadcast, reshape, transpose and
// reduce compute with them, and the ops here add memory and control flow. A constant has one
// element, a reshape only adds or drops dims of 1, and a reduction has one axis.

include "ir/dialect.td"
include "ir/interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "pk";
  let cppNamespace = "::pliant::ir::pk";
  let summary = "Kernels on blocks, which users write";
  let dependentDialects = ["::pliant::ir::PliantDialect"];
  let useDefaultTypePrinterParser = 1;
  let hasCanonicalizer = 1;
}

def Array : TypeDef<Kernel_Dialect, "Array"> {
  let mnemonic = "array";
  let summary = "the elements of a tensor in memory, as a list whose length only a launch knows";
  let parameters = (ins EnumParameter<DType>:$dtype);
  let assemblyFormat = "`<` $dtype `>`";
}

class Kernel_Op<string mnemonic, list<Trait> traits = []> : Op<Kernel_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

def KernelOp : Kernel_Op<"kernel", [IsolatedFromAbove, Symbol, SingleBlock]> {
  let summary = "Its arguments are an array for each of `arrays`, and then i64 scalars";
  let arguments = (ins SymbolNameAttr:$sym_name, StrArrayAttr:$arrays);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$sym_name $arrays $bodyRegion attr-dict";
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def LaunchOp : Kernel_Op<"launch", [IsLibraryCall, Pure,
                                    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "In a model: runs a program of `kernel` for each position in a grid of three sizes";
  let description = [{
    The kernel's arrays are the inputs that it only reads, and then the results. The last `updates`
    inputs are not among them: the first results start as copies of those. The others start as zeros.
    The programs run in no order, and perhaps at once.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, ExprsAttr:$grid, ExprsAttr:$scalars,
                       I64Attr:$updates, Variadic<Tensor>:$inputs);
  let results = (outs Variadic<Tensor>:$results);
  let assemblyFormat = [{
    $kernel `grid` $grid `scalars` $scalars `updates` $updates `(` $inputs `)` attr-dict `:`
    functional-type($inputs, $results)
  }];
}

class GridOp<string mnemonic> : Kernel_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$axis attr-dict `:` qualified(type($result))";
}

def ProgramIdOp : GridOp<"program_id"> {
  let summary = "This program's position on an axis of the grid, as an i64 of rank 0";
}

def ProgramsOp : GridOp<"programs"> {
  let summary = "The size of an axis of the grid, as an i64 of rank 0";
}

// These two declare no effects, so that no pass removes one and with it its check. An i64 offset
// outside the array, where `mask` holds, fails the call before any element is touched. The op's
// location is a line and column of the user's source.

def LoadOp : Kernel_Op<"load"> {
  let summary = "The elements at `offsets` where `mask` holds, and `other` elsewhere";
  let arguments = (ins Array:$array, Tensor:$offsets, Tensor:$mask, Tensor:$other);
  let results = (outs Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, $result)";
}

def StoreOp : Kernel_Op<"store"> {
  let summary = "Writes `value` at `offsets` where `mask` holds. Of equal offsets, any one wins.";
  let arguments = (ins Array:$array, Tensor:$offsets, Tensor:$mask, Tensor:$value);
  let assemblyFormat = "operands attr-dict `:` type(operands)";
}

def DotOp : Kernel_Op<"dot", [Pure]> {
  let summary = "[M, K] x [K, N], plus `sums`, in f32, or in f64 of f64, or in i32 of integers";
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, Optional<Tensor>:$sums);
  let results = (outs Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, $result)";
}

def IfOp : Kernel_Op<"if", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Gives what one of its regions yields. The condition is a bool of rank 0.";
  let arguments = (ins Tensor:$condition);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    operands attr-dict `:` functional-type(operands, $results) $thenRegion `else` $elseRegion
  }];
}

def WhileOp : Kernel_Op<"while", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Runs its body while the first of the values that it carries is true";
  let description = [{
    The values start as `inits`. The body takes them and yields their successors, and the last ones
    are the results. The first is a bool of rank 0.
  }];
  let arguments = (ins Variadic<Tensor>:$inits);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, $results) $bodyRegion";
}

def YieldOp : Kernel_Op<"yield", [Pure, Terminator, ParentOneOf<["KernelOp", "IfOp", "WhileOp"]>]> {
  let arguments = (ins Variadic<Tensor>:$values);
  let assemblyFormat = "($values^ `:` type($values))? attr-dict";
}
