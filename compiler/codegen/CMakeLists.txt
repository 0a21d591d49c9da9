pliant_tablegen(scratchpad/ops.td scratchpad/dialect dialect -dialect=sp)
pliant_tablegen(scratchpad/ops.td scratchpad/enums enum)
pliant_tablegen(scratchpad/ops.td scratchpad/types typedef -typedefs-dialect=sp)
pliant_tablegen(scratchpad/ops.td scratchpad/ops op)
add_custom_target(pliant_codegen_generated DEPENDS ${generated_files})

pliant_library(pliant_codegen
  SOURCES attention.cc deferred_sizes.cc generator.cc kernel.cc library_calls.cc
          library_operands.cc llvm_module.cc version_builder.cc versions.cc
          cpu/back_end.cc cpu/levels.cc cpu/object_code.cc cpu/programs.cc cpu/schedules.cc
          cpu/attention/hidden_keys.cc cpu/attention/online_softmax.cc cpu/attention/schedule.cc
          cpu/attention/single_queries.cc
          cpu/loops/loop_schedule.cc cpu/loops/sweep.cc cpu/loops/transpose.cc
          cpu/loops/window_schedule.cc
          cpu/matmul/band_panels.cc cpu/matmul/bands.cc cpu/matmul/direct_product.cc
          cpu/matmul/instructions.cc cpu/matmul/left_rows.cc cpu/matmul/left_runs.cc
          cpu/matmul/matrix_tile.cc cpu/matmul/panel_product.cc cpu/matmul/panel_reader.cc
          cpu/matmul/panel_writer.cc cpu/matmul/register_tile.cc cpu/matmul/schedule.cc
          cpu/rows/row_blocks.cc cpu/rows/row_passes.cc cpu/rows/row_schedule.cc
          cpu/rows/stitch_schedule.cc
          elements/access_patterns.cc elements/approximations.cc elements/arithmetic.cc
          elements/builder.cc elements/coordinates.cc elements/element_types.cc elements/emitter.cc
          elements/faults.cc elements/interleaving.cc elements/paired_math.cc elements/region_set.cc
          elements/storage.cc elements/wide_math.cc
          gpu/back_end.cc gpu/block.cc gpu/narrow_operands.cc gpu/narrow_results.cc
          gpu/schedules.cc
          gpu/device_code/control_structure.cc gpu/device_code/device_code.cc
          gpu/device_code/kernel_writer.cc gpu/device_code/llvm_rewrites.cc
          gpu/device_code/opencl_writer.cc gpu/device_code/ptx_writer.cc
          gpu/device_code/shader_ops.cc gpu/device_code/shader_rewrites.cc
          gpu/device_code/spirv_module.cc gpu/device_code/vulkan_writer.cc
          gpu/schedules/append.cc gpu/schedules/attention.cc gpu/schedules/library_matmul.cc
          gpu/schedules/loop.cc gpu/schedules/matmul.cc gpu/schedules/prefix.cc
          gpu/schedules/programs.cc gpu/schedules/reduce.cc gpu/schedules/scatter.cc
          gpu/schedules/sort.cc gpu/schedules/stitch.cc gpu/schedules/sum_tile.cc
          gpu/schedules/tile_product.cc
          gpu/tensor_cores/attention.cc gpu/tensor_cores/fragments.cc gpu/tensor_cores/matmul.cc
          gpu/tensor_cores/product_bound.cc gpu/tensor_cores/shader_matmul.cc
          gpu/tensor_cores/shared_tiles.cc
          programs/block_plan.cc programs/elements.cc programs/forms.cc programs/program.cc
          programs/streams.cc
          scratchpad/back_end.cc scratchpad/loops.cc scratchpad/ops.cc scratchpad/product.cc
          scratchpad/schedules.cc scratchpad/stitch.cc scratchpad/tiles.cc
          scratchpad/lowering/addresses.cc scratchpad/lowering/flatten.cc
          scratchpad/lowering/spelling.cc scratchpad/lowering/tile_builder.cc
          scratchpad/lowering/vectorize.cc scratchpad/lowering/waits.cc
          xnnpack/schedule.cc
  DEPS pliant_fusion pliant_padding pliant_proto pliant_ral pliant_transforms
  PCH mlir)
add_dependencies(pliant_codegen pliant_codegen_generated)
