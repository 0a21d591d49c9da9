// Hands out aligned parts of a block of memory.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_LAYOUT_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_LAYOUT_H_

#include <utility>

#include "ir/dialect.h"
#include "ral/kernel_abi.h"

namespace pliant::codegen {

class Layout {
 public:
  explicit Layout(shape::ExprContext& context) : bytes_(context.Constant(0)) {}

  // The part's offset in bytes.
  shape::Expr Reserve(shape::Expr elements, ir::DType dtype) {
    const shape::Expr lines =
        shape::CeilDiv(elements * ir::ByteSize(dtype), PLIANT_BUFFER_ALIGNMENT);
    return std::exchange(bytes_, bytes_ + lines * PLIANT_BUFFER_ALIGNMENT);
  }
  shape::Expr bytes() const { return bytes_; }

 private:
  shape::Expr bytes_;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_LAYOUT_H_
