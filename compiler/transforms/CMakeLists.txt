pliant_library(pliant_transforms
  SOURCES fold_constants.cc hoist_slices.cc pack_weights.cc passes.cc refine_shapes.cc
          relax_arithmetic.cc rewrite.cc scopes.cc simplify_maps.cc simplify_views.cc sink_scales.cc
          sink_transposes.cc widen_halves.cc
  DEPS pliant_ir pliant_reference
  PCH mlir)
