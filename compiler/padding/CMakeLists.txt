pliant_library(pliant_padding
  SOURCES pass.cc path/packed_path.cc path/rows.cc path/spans.cc proof/layout.cc
          proof/mask_reader.cc proof/outputs.cc proof/phases.cc proof/proof.cc proof/rowwise.cc
          proof/search.cc proof/steps.cc ranges/bounds.cc ranges/constants.cc ranges/lengths.cc
          ranges/ranges.cc ranges/row_statistics.cc
  DEPS pliant_transforms
  PCH mlir)
# Its loops read every weight, and need the vectoriser.
set_source_files_properties(ranges/constants.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
