# The Python package: a wheel under scikit-build-core, and otherwise a folder for PYTHONPATH.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

# Asked anew each time, because one build folder serves many interpreters and pip's passing
# environments.
function(pliant_ask_python variable module function)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import ${module}; print(${module}.${function}())"
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
pliant_ask_python(nanobind_folder nanobind cmake_dir)
pliant_ask_python(numpy_headers numpy get_include)
set(nanobind_DIR ${nanobind_folder} CACHE INTERNAL "")
find_package(nanobind CONFIG REQUIRED)

add_compile_options(-O2)
nanobind_add_module(pliant_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN pliant
  bindings/arrays.cc bindings/dlpack.cc bindings/launcher.cc bindings/loading.cc bindings/module.cc
  bindings/runner.cc)
target_include_directories(pliant_python SYSTEM PRIVATE ${numpy_headers} ${PLIANT_SOURCES_DIR})
target_link_libraries(pliant_python PRIVATE Pliant::compiler Pliant::runtime)
# With a RUNPATH, the loader would ignore the interpreter's own RPATH. Under conda it would then load
# the system's libstdc++, which is too old for packages that are imported later.
target_link_options(pliant_python PRIVATE LINKER:--disable-new-dtags)
set(package ${CMAKE_CURRENT_BINARY_DIR}/pliant)
set_target_properties(pliant_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib
  LINK_DEPENDS_NO_SHARED ON)
get_property(plugins GLOBAL PROPERTY PLIANT_HOST_PLUGINS)
add_dependencies(pliant_python pliant ${plugins})

if(SKBUILD)
  set_target_properties(pliant PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS pliant_python LIBRARY DESTINATION pliant COMPONENT python)
  install(TARGETS pliant pliant_compiler_shared pliant_runtime_shared
    RUNTIME DESTINATION pliant/bin COMPONENT python
    LIBRARY DESTINATION pliant/lib COMPONENT python NAMELINK_SKIP)
  pliant_install_host_plugins(pliant/lib python)
  return()
endif()

# The package is made of links to the sources, so an edit needs no build.
file(GLOB stale LIST_DIRECTORIES true ${package}/*)
foreach(path IN LISTS stale)
  if(IS_SYMLINK ${path} AND NOT EXISTS ${path})
    file(REMOVE ${path})
  endif()
endforeach()
file(MAKE_DIRECTORY ${package})
set(sources ${CMAKE_CURRENT_SOURCE_DIR}/pliant)
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${sources} ${sources}/*.py ${sources}/*.pyi)
foreach(name IN LISTS names ITEMS _kernels _torch capi py.typed)
  file(CREATE_LINK ${sources}/${name} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)

# torch.compile finds a back end by its entry point, which pyproject.toml declares for the wheel.
file(CONFIGURE OUTPUT pliant.dist-info/METADATA
     CONTENT "Metadata-Version: 2.1\nName: pliant\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT pliant.dist-info/entry_points.txt
     CONTENT "[torch_dynamo_backends]\npliant = pliant._torch:backend\n")
