// RUN: pliant-opt --fuse-elementwise --fuse-compute --fuse-stitch --print-fusion-refusals \
// RUN:   --verify-diagnostics %s

!x = !pl.tensor<f32[n, n]>
!row = !pl.tensor<f32[n, 1]>
!column = !pl.tensor<f32[1, n]>

pl.model(%x "x": !x, %r "r": !row) -> ["y"] {
  %0 = pl.map exp %r : (!row) -> !row
  %1 = pl.broadcast %0 : (!row) -> !x
  // expected-remark @+1 {{one loops over n elements and the other over n*n}}
  %2 = pl.map add %x, %1 : (!x, !x) -> !x
  pl.yield %2 : !x
}

pl.model(%x "x": !x) -> ["y"] {
  %0 = pl.map exp %x : (!x) -> !x
  %1 = pl.transpose [1, 0] %0 : (!x) -> !x
  // expected-remark @+1 {{the consumer reads other positions than it writes}}
  %2 = pl.map add %0, %1 : (!x, !x) -> !x
  pl.yield %2 : !x
}

pl.model(%x "x": !x) -> ["y"] {
  %0 = pl.map exp %x : (!x) -> !x
  // expected-remark @+1 {{with the loop before it: a scan has a kernel of its own}}
  %1 = pl.scan sum 0 %0 : (!x) -> !x
  // expected-remark @+2 {{with the scan before it: a scan has a kernel of its own}}
  // expected-remark @+1 {{merging would make a cycle}}
  %2 = pl.map add %0, %1 : (!x, !x) -> !x
  pl.yield %2 : !x
}

pl.model(%x "x": !x, %size "size": !pl.tensor<i64[]>) -> ["y"] {
  %0 = pl.reduce sum [1] %x : (!x) -> !row
  pl.bind <k> = %size : !pl.tensor<i64[]>
  // expected-remark @+1 {{control flow or a data-dependent size lies between them}}
  %1 = pl.map neg %0 : (!row) -> !row
  pl.yield %1 : !row
}

pl.model(%x "x": !x) -> ["y"] {
  %0 = pl.matmul %x, %x : (!x, !x) -> !x
  %1 = pl.slice from <0, 0> by <1, 1> %0 : (!x) -> !row
  // expected-remark @+1 {{the product is sliced, gathered or may be broadcast}}
  %2 = pl.map neg %1 : (!row) -> !row
  pl.yield %2 : !row
}

pl.model(%x "x": !x) -> ["y"] {
  %0 = pl.matmul %x, %x : (!x, !x) -> !x
  %1 = pl.transpose [1, 0] %0 : (!x) -> !x
  // expected-remark @+1 {{not proved to read just one element of the product}}
  %2 = pl.map add %0, %1 : (!x, !x) -> !x
  pl.yield %2 : !x
}

pl.model(%x "x": !x) -> ["y"] {
  %0 = pl.matmul %x, %x : (!x, !x) -> !x
  // expected-remark @+1 {{right operand may be too large for each thread to keep}}
  %1 = pl.reduce max [1] %0 : (!x) -> !row
  pl.yield %1 : !row
}

pl.model(%x "x": !pl.tensor<f32[n, 1]>) -> ["y"] {
  %w = pl.constant packed <f32 [1.0, 2.0]> : !pl.tensor<f32[1, 2]>
  %0 = pl.matmul packed %x, %w : (!row, !pl.tensor<f32[1, 2]>) -> !pl.tensor<f32[n, 2]>
  // expected-remark @+1 {{a matmul by weights is faster divided by columns}}
  %1 = pl.reduce max [1] %0 : (!pl.tensor<f32[n, 2]>) -> !row
  pl.yield %1 : !row
}

// Weights are weights in any layout.
pl.model(%x "x": !pl.tensor<f32[n, 1]>) -> ["y"] {
  %w = pl.constant <f32 [1.0, 2.0]> : !pl.tensor<f32[1, 2]>
  %0 = pl.matmul %x, %w : (!row, !pl.tensor<f32[1, 2]>) -> !pl.tensor<f32[n, 2]>
  // expected-remark @+1 {{a matmul by weights is faster divided by columns}}
  %1 = pl.reduce max [1] %0 : (!pl.tensor<f32[n, 2]>) -> !row
  pl.yield %1 : !row
}

pl.model(%x "x": !x) -> ["y"] {
  %0 = pl.reduce sum [1] %x : (!x) -> !row
  // expected-remark @+1 {{one works on n independent rows and the other on 1}}
  %1 = pl.reduce max [0] %0 : (!row) -> !pl.tensor<f32[1, 1]>
  pl.yield %1 : !pl.tensor<f32[1, 1]>
}

// Each row of the result needs the sums of all rows.
pl.model(%x "x": !x) -> ["y"] {
  %0 = pl.reduce sum [1] %x : (!x) -> !row
  %1 = pl.reshape %0 : (!row) -> !column
  %2 = pl.broadcast %1 : (!column) -> !x
  // expected-remark @+1 {{not proved to need only its own row}}
  %3 = pl.map div %x, %2 : (!x, !x) -> !x
  pl.yield %3 : !x
}

// Nothing says that m is n: the sums may be broadcast.
pl.model(%x "x": !x, %y "y": !pl.tensor<f32[m, 1]>) -> ["y"] {
  %0 = pl.reduce sum [1] %x : (!x) -> !row
  %1 = pl.broadcast %0 : (!row) -> !pl.tensor<f32[m, 1]>
  // expected-remark @+1 {{a value does not divide into the n rows of the dominant op}}
  %2 = pl.map div %y, %1 : (!pl.tensor<f32[m, 1]>, !pl.tensor<f32[m, 1]>) -> !pl.tensor<f32[m, 1]>
  pl.yield %2 : !pl.tensor<f32[m, 1]>
}

pl.model(%x "x": !x) -> ["y"] {
  %0 = pl.reduce sum [1] %x : (!x) -> !row
  // expected-remark @+1 {{each row of the matmul needs all of its right operand}}
  %1 = pl.matmul %x, %0 : (!x, !row) -> !row
  pl.yield %1 : !row
}
