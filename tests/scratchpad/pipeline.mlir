// RUN: pliant-opt --sp-double-buffer %s | FileCheck %s --check-prefix=SLOTS
// RUN: pliant-opt --sp-double-buffer --sp-insert-waits %s | FileCheck %s --check-prefix=WAITS
// RUN: pliant-opt --sp-double-buffer --sp-assign-addresses %s | FileCheck %s --check-prefix=PLACES
// RUN: pliant-opt --sp-double-buffer --sp-insert-waits --sp-assign-addresses --sp-flatten %s \
// RUN:   | FileCheck %s --check-prefix=FLAT
// RUN: %exits 1 pliant-opt --sp-flatten %s | FileCheck %s --check-prefix=EARLY

// Only a buffer that passes between queues gets two slots.
// SLOTS:      %[[IN:.*]] = sp.buffer unified 1000 slots 2
// SLOTS-NEXT: sp.slot %[[IN]]
// SLOTS-COUNT-3: sp.buffer unified 1000{{$}}
// SLOTS-NEXT: sp.buffer unified 1000 slots 2

// WAITS:      sp.wait load for vector, %[[IN:.*]]
// WAITS-NEXT: sp.dma
// WAITS-NEXT: sp.signal load, %[[IN]]
// WAITS-NEXT: sp.wait vector for load, %[[IN]]
// WAITS-NEXT: sp.vector "neg.f32"
// WAITS-NEXT: sp.signal vector, %[[IN]]
// WAITS-NEXT: sp.vector "abs.f32"
// WAITS-NEXT: sp.vector "sqrt.f32"
// WAITS-NEXT: sp.wait vector for store, %[[OUT:.*]]
// WAITS-NEXT: sp.vector "floor.f32"
// WAITS-NEXT: sp.signal vector, %[[OUT]]
// WAITS-NEXT: sp.wait store for vector, %[[OUT]]
// WAITS-NEXT: sp.dma
// WAITS-NEXT: sp.signal store, %[[OUT]]

// The third value of the vector unit's takes the place of the first.
// PLACES: slots 2 at 0
// PLACES: 1000 at 2048
// PLACES: 1000 at 3072
// PLACES: 1000 at 2048
// PLACES: slots 2 at 4096

// FLAT:      function chain
// FLAT:      L0:
// FLAT:        jump_unless r{{[0-9]+}}, L1
// FLAT:        wait.load.vector [[EVENT:r[0-9]+]]
// FLAT-NEXT:   dma.f32 1, 250, ub[[[SLOT:r[0-9]+]] 0 4], m0[r0 0 4]
// FLAT-NEXT:   signal.load [[EVENT]]
// FLAT-NEXT:   wait.vector.load [[EVENT]]
// FLAT-NEXT:   neg.f32 1, 250, ub[2048 0 4], ub[[[SLOT]] 0 4]
// FLAT:        jump L0

// EARLY: a buffer has no address
llvm.func @chain(%x: !llvm.ptr, %y: !llvm.ptr) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c4 = arith.constant 4 : i64
  %n = arith.constant 250 : i64
  %step = arith.constant 1000 : i64
  %end = arith.constant 8000 : i64
  scf.for %at = %c0 to %end step %step : i64 {
    %b0 = sp.buffer unified 1000
    %b1 = sp.buffer unified 1000
    %b2 = sp.buffer unified 1000
    %b3 = sp.buffer unified 1000
    %b4 = sp.buffer unified 1000
    %from = sp.view %x[%at, %c0, %c4] : !sp.tile<device>
    %to = sp.view %y[%at, %c0, %c4] : !sp.tile<device>
    %t0 = sp.view %b0[%c0, %c0, %c4] : !sp.tile<unified>
    %t1 = sp.view %b1[%c0, %c0, %c4] : !sp.tile<unified>
    %t2 = sp.view %b2[%c0, %c0, %c4] : !sp.tile<unified>
    %t3 = sp.view %b3[%c0, %c0, %c4] : !sp.tile<unified>
    %t4 = sp.view %b4[%c0, %c0, %c4] : !sp.tile<unified>
    sp.dma "f32" %c1 by %n(%t0, %from) : !sp.tile<unified>, !sp.tile<device>
    sp.vector "neg.f32" %c1 by %n(%t1, %t0) : !sp.tile<unified>, !sp.tile<unified>
    sp.vector "abs.f32" %c1 by %n(%t2, %t1) : !sp.tile<unified>, !sp.tile<unified>
    sp.vector "sqrt.f32" %c1 by %n(%t3, %t2) : !sp.tile<unified>, !sp.tile<unified>
    sp.vector "floor.f32" %c1 by %n(%t4, %t3) : !sp.tile<unified>, !sp.tile<unified>
    sp.dma "f32" %c1 by %n(%to, %t4) : !sp.tile<device>, !sp.tile<unified>
  }
  llvm.return
}
