// RUN: pliant-opt --sp-assign-addresses --split-input-file --verify-diagnostics %s

llvm.func @f(%x: !llvm.ptr, %n: i64) {
  %far = sp.view %x[%n, %n, %n] : !sp.tile<device>
  %a = sp.buffer a 256
  %in_a = sp.view %a[%n, %n, %n] : !sp.tile<a>
  // expected-error @+1 {{no DMA route leads from device memory to buffer A}}
  sp.dma "f32" %n by %n(%in_a, %far) : !sp.tile<a>, !sp.tile<device>
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  %far = sp.view %x[%n, %n, %n] : !sp.tile<device>
  %unified = sp.buffer unified 256
  %in_unified = sp.view %unified[%n, %n, %n] : !sp.tile<unified>
  // expected-error @+1 {{its operand 3 cannot be in device memory}}
  sp.vector "neg.f32" %n by %n(%in_unified, %far) : !sp.tile<unified>, !sp.tile<device>
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  %unified = sp.buffer unified 256
  %in_unified = sp.view %unified[%n, %n, %n] : !sp.tile<unified>
  // expected-error @+1 {{it does not take that type}}
  sp.vector "xor.f32" %n by %n(%in_unified, %n, %n) : !sp.tile<unified>, i64, i64
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  %a = sp.buffer a 256
  %in_a = sp.view %a[%n, %n, %n] : !sp.tile<a>
  %c = sp.buffer c 256
  %in_c = sp.view %c[%n, %n, %n] : !sp.tile<c>
  // expected-error @+1 {{its operand 4 cannot be in buffer A}}
  sp.matmul "f32" %n by %n(%in_c, %in_a, %in_a, %n, %n) : !sp.tile<c>, !sp.tile<a>, !sp.tile<a>, i64, i64
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{has memory in the address space device}}
  %0 = sp.view %x[%n, %n, %n] : !sp.tile<b>
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{cannot allocate device memory}}
  %0 = sp.buffer device 256
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{does not start on a block}}
  %0 = sp.buffer b 256 at 100
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{has several slots, and is used as a whole}}
  %0 = sp.buffer b 256 slots 2
  sp.signal feed, %0
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  %0 = sp.buffer b 256
  // expected-error @+1 {{has a queue wait for itself}}
  sp.wait feed for feed, %0
  llvm.return
}

// -----
llvm.func @f(%x: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{takes only memory on the chip}}
  sp.signal load, %x
  llvm.return
}

// -----
// expected-error @+1 {{its tiles overfill buffer C, which has 262144 bytes}}
llvm.func @f() {
  %0 = sp.buffer c 131073 slots 2
  llvm.return
}
