pliant_library(pliant_transforms
  SOURCES passes.cc rewrite.cc scopes.cc precision/lower_precision.cc precision/narrow_means.cc
          precision/operand_rounding.cc precision/relax_arithmetic.cc
          precision/widen_halves.cc simplify/fold_constants.cc simplify/hoist_slices.cc
          simplify/known_integers.cc simplify/refine_shapes.cc simplify/simplify_maps.cc
          simplify/sink_scales.cc simplify/sink_transposes.cc simplify/spelled_dequantization.cc
          state/find_carries.cc state/state.cc weights/absorb_dequantization.cc
          weights/pack_weights.cc weights/share_tables.cc weights/short_sums.cc
          weights/signedness.cc weights/weight_matrix.cc weights/weight_reader.cc
  DEPS pliant_fusion pliant_ir pliant_reference
  PCH mlir)
# Their loops read every weight, and need the vectoriser.
set_source_files_properties(precision/lower_precision.cc weights/short_sums.cc
  weights/weight_matrix.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
