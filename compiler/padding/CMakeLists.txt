pliant_library(pliant_padding
  SOURCES bounds.cc layout.cc mask_reader.cc outputs.cc packed_path.cc pass.cc phases.cc proof.cc
          rows.cc spans.cc
  DEPS pliant_transforms
  PCH mlir)
