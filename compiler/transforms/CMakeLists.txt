pliant_library(pliant_transforms
  SOURCES absorb_dequantization.cc find_carries.cc fold_constants.cc hoist_slices.cc known_integers.cc
          lower_precision.cc state.cc
          pack_weights.cc passes.cc refine_shapes.cc relax_arithmetic.cc rewrite.cc scopes.cc
          share_tables.cc short_sums.cc signedness.cc simplify_maps.cc simplify_views.cc
          sink_scales.cc sink_transposes.cc spelled_dequantization.cc weight_matrix.cc
          weight_reader.cc widen_halves.cc
  DEPS pliant_fusion pliant_ir pliant_reference
  PCH mlir)
# Their loops read every weight, and need the vectoriser.
set_source_files_properties(lower_precision.cc short_sums.cc weight_matrix.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
