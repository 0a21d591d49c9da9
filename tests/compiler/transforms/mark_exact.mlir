// RUN: pliant-opt --mark-exact %s | FileCheck %s

!v = !pl.tensor<f32[n]>
!r = !pl.tensor<f32[1, n]>
!s = !pl.tensor<f32[1]>

pl.model(%x "x": !v) -> ["bucket", "is number", "whole"] {
  // CHECK: pl.map log exact
  %log = pl.map log %x : (!v) -> !v
  // CHECK: pl.map div exact
  %ratio = pl.map div %log, %x : (!v, !v) -> !v
  %row = pl.reshape %ratio : (!v) -> !r
  // CHECK: pl.map cast %
  %bucket = pl.map cast %row : (!r) -> !pl.tensor<i64[1, n]>

  // CHECK: pl.map exp %
  %exp = pl.map exp %x : (!v) -> !v
  %number = pl.map eq %exp, %exp : (!v, !v) -> !pl.tensor<bool[n]>

  // CHECK: pl.map tanh %
  %tanh = pl.map tanh %x : (!v) -> !v
  %sum = pl.reduce sum [0] %tanh : (!v) -> !s
  // CHECK: pl.map sqrt exact
  %root = pl.map sqrt %sum : (!s) -> !s
  %whole = pl.map floor %root : (!s) -> !s
  pl.yield %bucket, %number, %whole : !pl.tensor<i64[1, n]>, !pl.tensor<bool[n]>, !s
}
