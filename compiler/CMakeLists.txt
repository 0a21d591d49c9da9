add_subdirectory(reference)
add_subdirectory(kernels)
add_subdirectory(onnx)
add_subdirectory(transforms)
add_subdirectory(padding)
add_subdirectory(codegen)
add_subdirectory(plan)

pliant_library(pliant_compiler
  SOURCES back_ends.cc compile.cc dump_folder.cc forked_compile.cc home_folder.cc pipeline.cc
  DEPS pliant_codegen pliant_fusion pliant_onnx pliant_padding pliant_plan pliant_proto
       pliant_transforms
  PCH mlir)
set_property(SOURCE pipeline.cc PROPERTY COMPILE_DEFINITIONS PLIANT_VERSION="${PROJECT_VERSION}")

pliant_library(pliant_jit
  SOURCES jit/build_id.cc jit/cache.cc jit/device_code_cache.cc jit/file_lock.cc jit/jit.cc
          jit/key.cc jit/recompiler.cc jit/source_copy.cc jit/trusted_folder.cc
          options.cc
  DEPS pliant_compiler
  PCH base)
set_property(SOURCE jit/key.cc PROPERTY COMPILE_DEFINITIONS PLIANT_VERSION="${PROJECT_VERSION}")

pliant_shared_library(compiler SOURCES c_api/compiler.cc c_api/interpret.cc
  DEPS pliant_jit Pliant::runtime)
