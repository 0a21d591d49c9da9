// Fills panels in scratch with a band of a matmul's right operand.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_WRITER_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_WRITER_H_

#include "compiler/codegen/cpu/matmul/bands.h"
#include "compiler/codegen/cpu/matmul/panel_reader.h"

namespace pliant::codegen::cpu {

// The steps along K that PackBand may write for `bands`.
shape::Expr PackedDepth(const Bands& bands, int lanes);

// Computes the current band of the current matrix into `destination`, in the form's stored type.
void PackBand(Body& body, const Bands& bands, int64_t panel_width, const Panels& destination);

// Turns `depth` steps of `vectors` vectors of packed weights into panels of the decoded form.
void DecodePanels(Builder& b, const ProductForm& form, const Panels& weights, mlir::Value vectors,
                  mlir::Value depth, const Panels& destination);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_WRITER_H_
