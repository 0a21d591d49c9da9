pliant_library(pliant_codegen
  SOURCES access_patterns.cc approximations.cc arithmetic.cc attention.cc builder.cc coordinates.cc
          element_types.cc emitter.cc generation_limits.cc interleaving.cc kernel.cc
          llvm_module.cc region_set.cc storage.cc wide_math.cc
          cpu/attention_schedule.cc cpu/band_panels.cc cpu/bands.cc cpu/direct_product.cc
          cpu/generator.cc cpu/hidden_keys.cc cpu/instructions.cc
          cpu/left_rows.cc cpu/left_runs.cc cpu/loop_schedule.cc cpu/matmul_schedule.cc
          cpu/matrix_tile.cc cpu/online_softmax.cc cpu/single_queries.cc
          cpu/object_code.cc cpu/panel_product.cc cpu/panel_reader.cc cpu/panel_writer.cc
          cpu/register_tile.cc
          cpu/row_blocks.cc cpu/row_passes.cc cpu/row_schedule.cc
          cpu/stitch_schedule.cc cpu/sweep.cc cpu/target.cc cpu/transpose.cc cpu/variants.cc
          cpu/version_builder.cc cpu/window_schedule.cc
          gpu/attention_schedule.cc gpu/block.cc gpu/device_code.cc
          gpu/generator.cc gpu/library_matmul.cc gpu/llvm_rewrites.cc
          gpu/loop_schedule.cc gpu/matmul_schedule.cc gpu/ptx_writer.cc gpu/reduce_schedule.cc
          gpu/scatter_schedule.cc gpu/spirv_module.cc gpu/spirv_writer.cc
          gpu/stitch_schedule.cc gpu/tile_product.cc gpu/variants.cc gpu/version_builder.cc
  DEPS pliant_fusion pliant_proto pliant_ral
  PCH mlir)
