# The kernels of test_kernels.c, for the scratchpad. Each takes all its items as one tile.

function affine
  dma.i64 1, work, ub[0 0 8], m0[0 0 8]
  signal.load 0
  wait.vector.load 0
  mul.i64 1, work, ub[0 0 8], ub[0 0 8], s0
  add.i64 1, work, ub[0 0 8], ub[0 0 8], s1
  signal.vector 0
  wait.store.vector 0
  dma.i64 1, work, m1[0 0 8], ub[0 0 8]

function gather
  dma.i64 1, work, ub[0 0 8], m1[0 0 8]
  signal.load 0
  wait.vector.load 0
  lt.u64 1, work, ub[0x10000 0 1], ub[0 0 8], s0
  xor.u8 1, work, ub[0x20000 0 1], ub[0x10000 0 1], 1
  report.i64 1, work, ub[0x20000 0 1], 1, 0
  report.i64 1, work, ub[0x20000 0 1], ub[0 0 8], 1
  report.i64 1, work, ub[0x20000 0 1], s0, 2
  mul.i64 1, work, ub[0 0 8], ub[0 0 8], 8
  signal.vector 0
  wait.load.vector 0
  dma.i64 1, work, ub[0x30000 0 8], m0[0 0 0], ub[0x10000 0 1], ub[0 0 8]
  signal.load 0
  wait.store.load 0
  dma.i64 1, work, m2[0 0 8], ub[0x30000 0 8]

function reverse_rows
  mul.i64 r0, s0, 8
  sub.i64 r1, r0, 8
  dma.i64 work, s0, ub[0 r0 8], m0[0 r0 8]
  signal.load 0
  wait.store.load 0
  dma.i64 work, s0, m1[0 r0 8], ub[r1 r0 -8]

# The chip has no threads, so no test launches these two.
function scratch_address
function count_threads
