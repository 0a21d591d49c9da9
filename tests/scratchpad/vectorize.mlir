// RUN: pliant-opt --sp-vectorize --split-input-file --verify-diagnostics %s | FileCheck %s

// A row that is the same for each row of the tile is loaded once.
// CHECK-LABEL: @bias
// CHECK: sp.dma "f32" %c8_i64 by %c16_i64({{.*}}) : !sp.tile<unified>, !sp.tile<device>
// CHECK: sp.dma "f32" %c1_i64 by %c16_i64({{.*}}) : !sp.tile<unified>, !sp.tile<device>
// CHECK: sp.vector "add.f32" %c8_i64 by %c16_i64
// CHECK: sp.dma "f32" %c8_i64 by %c16_i64({{.*}}) : !sp.tile<device>, !sp.tile<unified>
// CHECK-NOT: sp.each
llvm.func @bias(%x: !llvm.ptr, %b: !llvm.ptr, %y: !llvm.ptr, %fault: !llvm.ptr) {
  %rows = arith.constant 8 : i64
  %columns = arith.constant 16 : i64
  sp.each %rows by %columns most [8, 16, 128] {
  ^bb0(%i: i64, %j: i64):
    %start = arith.muli %i, %columns : i64
    %at = arith.addi %start, %j : i64
    %px = llvm.getelementptr %x[%at] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %pb = llvm.getelementptr %b[%j] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %py = llvm.getelementptr %y[%at] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %0 = llvm.load %px : !llvm.ptr -> f32
    %1 = llvm.load %pb : !llvm.ptr -> f32
    %2 = arith.addf %0, %1 : f32
    llvm.store %2, %py : f32, !llvm.ptr
  }
  llvm.return
}

// -----
// A branch becomes a mask, and an address that depends on data becomes offsets.
// CHECK-LABEL: @lookup
// CHECK: sp.dma "i64"
// CHECK: sp.vector "lt.u64"
// CHECK: sp.vector "mul.i64"
// CHECK: sp.dma "f32" {{.*}} : !sp.tile<unified>, !sp.tile<device>, !sp.tile<unified>, !sp.tile<unified>
// CHECK: sp.dma "f32" {{.*}} : !sp.tile<device>, !sp.tile<unified>, !sp.tile<unified>
llvm.func @lookup(%table: !llvm.ptr, %ids: !llvm.ptr, %y: !llvm.ptr, %fault: !llvm.ptr) {
  %one = arith.constant 1 : i64
  %count = arith.constant 16 : i64
  sp.each %one by %count most [1, 16, 16] {
  ^bb0(%i: i64, %j: i64):
    %pid = llvm.getelementptr %ids[%j] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %id = llvm.load %pid : !llvm.ptr -> i64
    %valid = arith.cmpi ult, %id, %count : i64
    scf.if %valid {
      %from = llvm.getelementptr %table[%id] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      %to = llvm.getelementptr %y[%j] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      %0 = llvm.load %from : !llvm.ptr -> f32
      llvm.store %0, %to : f32, !llvm.ptr
    }
  }
  llvm.return
}

// -----
// expected-error @+1 {{a loop whose length differs from one element to the next}}
llvm.func @triangle(%y: !llvm.ptr, %fault: !llvm.ptr) {
  %one = arith.constant 1 : i64
  %count = arith.constant 16 : i64
  sp.each %one by %count most [1, 16, 16] {
  ^bb0(%i: i64, %j: i64):
    scf.for %k = %one to %j step %one : i64 {
      llvm.store %k, %y : i64, !llvm.ptr
    }
  }
  llvm.return
}
