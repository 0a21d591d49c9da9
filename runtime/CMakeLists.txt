pliant_library(pliant_runtime
  SOURCES tensor.cc
  DEPS pliant_proto absl::inlined_vector
  PCH base)
