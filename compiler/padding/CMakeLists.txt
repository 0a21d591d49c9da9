pliant_library(pliant_padding
  SOURCES bounds.cc constants.cc layout.cc lengths.cc mask_reader.cc outputs.cc packed_path.cc
          pass.cc phases.cc proof.cc ranges.cc row_statistics.cc rows.cc rowwise.cc search.cc
          spans.cc steps.cc
  DEPS pliant_transforms
  PCH mlir)
# Its loops read every weight, and need the vectoriser.
set_source_files_properties(constants.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
