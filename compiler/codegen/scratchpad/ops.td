// The `sp` dialect: tiles in a scratchpad accelerator's memories, and the work of its queues.
//
// A kernel is an llvm.func. The scalar unit runs its `arith` and `scf` ops. A pointer stands for
// some memory: an argument for a buffer on the device, and sp.buffer or sp.slot for one on the chip.
// No scalar ever depends on a tile, so the scalar unit can run ahead of the queues.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Scratchpad_Dialect : Dialect {
  let name = "sp";
  let cppNamespace = "::pliant::codegen::scratchpad";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
  let useDefaultTypePrinterParser = 1;
}

class Case<string symbol, int value, string text> : I32EnumAttrCase<symbol, value, text>;
class Scratchpad_Enum<string name, list<I32EnumAttrCase> cases> : I32EnumAttr<name, name, cases> {
  let cppNamespace = "::pliant::codegen::scratchpad";
}

// Both are numbered as in ral/scratchpad/instructions.h.
def Space : Scratchpad_Enum<"Space", [
  Case<"kDevice", 1, "device">, Case<"kUnified", 2, "unified">, Case<"kA", 3, "a">,
  Case<"kB", 4, "b">, Case<"kC", 5, "c">]>;
def Queue : Scratchpad_Enum<"Queue", [
  Case<"kLoad", 0, "load">, Case<"kStore", 1, "store">, Case<"kFeed", 2, "feed">,
  Case<"kDrain", 3, "drain">, Case<"kArray", 4, "array">, Case<"kVector", 5, "vector">]>;

def Tile : TypeDef<Scratchpad_Dialect, "Tile"> {
  let mnemonic = "tile";
  let summary = "evenly spaced rows and columns in one address space";
  let parameters = (ins EnumParameter<Space>:$space);
  let assemblyFormat = "`<` $space `>`";
}

def Memory : Type<CPred<"::mlir::isa<::mlir::LLVM::LLVMPointerType>($_self)">, "a pointer">,
             BuildableType<"::mlir::LLVM::LLVMPointerType::get($_builder.getContext())">;

class Scratchpad_Op<string mnemonic, list<Trait> traits = []>
    : Op<Scratchpad_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

//===- Memory -----------------------------------------------------------------------------------===//

def BufferOp : Scratchpad_Op<"buffer"> {
  let summary = "`slots` parts of `bytes` each. If there are several, only sp.slot may use it.";
  let arguments = (ins Space:$space, I64Attr:$bytes, DefaultValuedAttr<I64Attr, "1">:$slots,
                       OptionalAttr<I64Attr>:$address);
  let results = (outs Memory:$result);
  let builders = [OpBuilder<(ins "Space":$space, "int64_t":$bytes, CArg<"int64_t", "1">:$slots), [{
    build($_builder, $_state, space, bytes, slots, mlir::IntegerAttr());
  }]>];
  let assemblyFormat = "$space $bytes (`slots` $slots^)? (`at` $address^)? attr-dict";
}

def SlotOp : Scratchpad_Op<"slot"> {
  let summary = "One part of a buffer. Without a number, it is the next one in turn.";
  let arguments = (ins Memory:$buffer, Optional<I64>:$number);
  let results = (outs Memory:$result);
  let assemblyFormat = "$buffer (`[` $number^ `]`)? attr-dict";
}

def ViewOp : Scratchpad_Op<"view", [Pure]> {
  let summary = "A tile in `memory`. The offset and the strides are in bytes.";
  let arguments = (ins Memory:$memory, I64:$offset, I64:$rowStride, I64:$columnStride);
  let results = (outs Tile:$result);
  let builders = [OpBuilder<(ins "mlir::Value":$memory, "mlir::Value":$offset,
                                 "mlir::Value":$row_stride, "mlir::Value":$column_stride)>];
  let assemblyFormat = [{
    $memory `[` $offset `,` $rowStride `,` $columnStride `]` attr-dict `:` qualified(type($result))
  }];
}

//===- What schedules emit, and `sp-vectorize` replaces -----------------------------------------===//

def EachOp : Scratchpad_Op<"each", [NoTerminator, SingleBlock]> {
  let summary = "Runs the code of one element for each row and column of a tile, which is not empty";
  let description = [{
    The body's arguments are the row and the column. It loads and stores through pointers, and reads
    nothing that another element writes. `most` bounds the rows, the columns and their product.
  }];
  let arguments = (ins I64:$rows, I64:$columns, DenseI64ArrayAttr:$most);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$rows `by` $columns `most` $most $bodyRegion attr-dict";
}

def CombineOp : Scratchpad_Op<"combine", [HasParent<"EachOp">]> {
  let summary = "Combines each row's values into the element at `place`, as with \"add.f32\"";
  let arguments = (ins StrAttr:$mnemonic, AnyType:$value, Memory:$place);
  let assemblyFormat = "$mnemonic $value `into` $place attr-dict `:` type($value)";
  let hasVerifier = 0;
}

//===- The work of the queues -------------------------------------------------------------------===//

// One flat instruction. Its operands are in the same order, and the first tile is the one it writes.
class Work<string mnemonic> : Scratchpad_Op<mnemonic> {
  let arguments = (ins StrAttr:$kind, I64:$rows, I64:$columns, Variadic<AnyType>:$rest);
  let assemblyFormat = "$kind $rows `by` $columns `(` $rest `)` attr-dict `:` type($rest)";
}

def DmaOp : Work<"dma"> {
  let summary = "(to, from), and perhaps a mask and offsets. `kind` is the elements' type.";
}
def MatmulOp : Work<"matmul"> {
  let summary = "(c, a, b, depth, whether it adds to c). `kind` is the type of c.";
}
def VectorOp : Work<"vector"> {
  let summary = "Any instruction of the vector unit. `kind` is its mnemonic, such as \"fma.f32\".";
}

def SignalOp : Scratchpad_Op<"signal"> {
  let summary = "Marks the point in `queue` at which it has finished with `memory`";
  let arguments = (ins Queue:$queue, Memory:$memory);
  let assemblyFormat = "$queue `,` $memory attr-dict";
}

def WaitOp : Scratchpad_Op<"wait"> {
  let summary = "Holds `queue` back until the latest such point of `other`";
  let arguments = (ins Queue:$queue, Queue:$other, Memory:$memory);
  let assemblyFormat = "$queue `for` $other `,` $memory attr-dict";
}
