// What general code may ask of an op. interfaces.h explains the traits, and has an example.

include "mlir/IR/OpBase.td"

foreach trait = ["IsSource", "IsView", "IsElementwise", "IsScheduled", "IsLibraryCall", "ReadsOnce",
                 "IsOneToOne", "IsPointwise", "Selects", "EndsSegment"] in
  def trait : NativeOpTrait<trait> { let cppNamespace = "::pliant::ir::trait"; }

// An op that does not override a method answers with `fallback`, which claims nothing.
class Method<string type, string name, dag arguments, code fallback>
    : InterfaceMethod<"", type, name, arguments, "", fallback>;

def Methods : OpInterface<"Primitive"> {
  let cppNamespace = "::pliant::ir";
  let methods = [
    // The type that the result must have. Whatever the operands and attributes leave open, such as
    // the dims of a reshape, is taken from the type that the result has now.
    Method<"TensorType", "ResultType", (ins), "return WithDTypeOfInput($_op);">,
    // What the op needs of its dims, beyond what its own verifier can see without facts.
    Method<"Requirement", "DimRequirement", (ins), "return {};">,
    // A simpler value that equals the result, built with `builder` if need be; or null. Constant
    // operands need no case here, because the interpreter folds those.
    Method<"mlir::Value", "Fold", (ins "mlir::OpBuilder&":$builder), "return {};">,

    // The element of operand number `operand` that the result reads at `index`. A coordinate that
    // comes from data, or that runs over many positions, is a new variable.
    Method<"Index", "OperandIndex",
           (ins "const Indexing&":$indexing, "unsigned":$operand, "Index":$index),
           "return IsPointwise($_op) ? index : AnyIndex(indexing, $_op->getOperand(operand));">,
    // The inverse, for an op that is one to one: where an operand's element at `index` goes.
    Method<"Index", "ResultIndex", (ins "const Indexing&":$indexing, "Index":$index),
           "return index;">,
    // The coordinates that the op computes with at `index`, other than to read an operand.
    Method<"Index", "CoordinatesUsed", (ins "const Indexing&":$indexing, "const Index&":$index),
           "return {};">,
    // Whether several elements of the result may read one element of the operand.
    Method<"bool", "Repeats", (ins "unsigned":$operand), "return !ReadsOnce($_op);">,

    // How many operands, counted from the first, have the axes of the result in the same order. An
    // op that has any lets a pass reorder its axes or add more, and so must implement MoveAxes.
    Method<"unsigned", "AlignedOperands", (ins),
           "return IsPointwise($_op) ? $_op->getNumOperands() : 0;">,
    // Whether all positions on `axis` are computed alike, each from its own in those operands.
    Method<"bool", "KeepsAxis", (ins "int64_t":$axis), "return IsPointwise($_op);">,
    // Rewrites the attributes for tensors of `rank` axes, in which axis i has become axis to[i].
    // The op keeps any axis that is new. The caller changes the operands and the result's type.
    Method<"void", "MoveAxes", (ins "llvm::ArrayRef<int64_t>":$to, "int64_t":$rank), "return;">,

    // Roughly how many vector instructions one vector of elements takes.
    Method<"int64_t", "InstructionCount", (ins),
           "return IsSource($_op) || IsView($_op) ? 0 : IsScheduled($_op) ? 2 : 4;">,
    // The arithmetic operations that a profile credits to the op. Moving an element is none.
    Method<"shape::Expr", "Flops", (ins), "return ArithmeticOnInput($_op);">,
    // How bad data makes the op fail a call, or empty if it cannot. The text continues a sentence
    // that begins with the op's origin. {0} stands for the bad value, and {1} for its limit.
    Method<"llvm::StringRef", "FaultMessage", (ins), "return {};">,
  ];
  let verify = "return VerifyResultType($_op);";
  let verifyWithRegions = 1;  // This makes it follow the op's own verifier.
}
