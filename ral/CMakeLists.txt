pliant_library(pliant_ral
  SOURCES cpu/cpu_device.cc cpu/fork_safety.cc cpu/host.cc cpu/library.cc cpu/linker.cc
          cpu/memory.cc cpu/thread_pool.cc cpu/workers.cc
  DEPS absl::span absl::statusor absl::strings pliant_llvm Threads::Threads
  PCH base)
# On the path of every call. A precompiled header serves only the level that it was built at.
set_source_files_properties(cpu/cpu_device.cc cpu/library.cc cpu/thread_pool.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
