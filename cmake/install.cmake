# What `cmake --install` puts in place, and the .deb that `cpack` makes of it.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Pliant)
set(pkg_config_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
set(licence_dir ${CMAKE_INSTALL_DATADIR}/pliant/licences)
set(configured ${PROJECT_BINARY_DIR}/package)

# Everything finds its neighbours by a relative path, so an installed tree can be moved.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# The component `runtime` is whole without the component `compiler`.
function(pliant_install component description requires)
  set(target pliant_${component}_shared)
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(TARGETS ${target} EXPORT ${target} LIBRARY COMPONENT ${component})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${component}/include/ TYPE INCLUDE COMPONENT ${component})
  install(EXPORT ${target} NAMESPACE Pliant:: FILE Pliant-${component}.cmake
          DESTINATION ${package_dir} COMPONENT ${component})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/pliant.pc.in ${configured}/pliant-${component}.pc @ONLY)
  install(FILES ${configured}/pliant-${component}.pc DESTINATION ${pkg_config_dir}
          COMPONENT ${component})
endfunction()

pliant_install(runtime "Runs models that Pliant has compiled" "")
pliant_install(compiler "Compiles ONNX models for Pliant's runtime" pliant-runtime)
target_link_libraries(pliant_compiler_shared INTERFACE Pliant::runtime)

# Each release keeps the API of all earlier ones.
write_basic_package_version_file(${configured}/PliantConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/PliantConfig.cmake ${configured}/PliantConfigVersion.cmake
        DESTINATION ${package_dir} COMPONENT runtime)

# One search path serves the build folder too. If CMake had to rewrite it, it would reserve room with
# empty entries, which mean the current folder.
set_target_properties(pliant PROPERTIES
  INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/../lib" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS pliant COMPONENT compiler)
pliant_install_host_plugins(${CMAKE_INSTALL_LIBDIR} compiler)
install(FILES ${PROJECT_SOURCE_DIR}/proto/model.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/pliant
        COMPONENT compiler)

# The licences of what the libraries hold copies of.
foreach(name abseil protobuf)
  install(FILES ${PLIANT_SOURCES_DIR}/${name}/LICENSE DESTINATION ${licence_dir} RENAME ${name}
          COMPONENT runtime)
endforeach()
install(FILES /usr/share/doc/llvm-22-dev/copyright DESTINATION ${licence_dir} RENAME llvm
        COMPONENT runtime OPTIONAL)
install(FILES /usr/share/doc/libpcre2-dev/copyright DESTINATION ${licence_dir} RENAME pcre2
        COMPONENT compiler OPTIONAL)
install(FILES /usr/share/doc/libspirv-cross-c-shared-dev/copyright DESTINATION ${licence_dir}
        RENAME spirv-cross COMPONENT compiler OPTIONAL)
install(FILES /usr/share/doc/libcxxopts-dev/copyright DESTINATION ${licence_dir} RENAME cxxopts
        COMPONENT compiler OPTIONAL)
foreach(name onnx onnxruntime)
  install(FILES ${PLIANT_SOURCES_DIR}/${name}/LICENSE DESTINATION ${licence_dir} RENAME ${name}
          COMPONENT compiler)
endforeach()

# Two packages: pliant-runtime, and pliant, which adds the compiler and the command.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Pliant project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Dynamic-shape compiler and runtime for ONNX models")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL runtime compiler)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME pliant-runtime)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The library that runs compiled models, with its headers.")
set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME pliant)
set(CPACK_DEBIAN_COMPILER_DESCRIPTION "The compiler's library and headers, and the pliant command.")
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS "pliant-runtime (= ${PROJECT_VERSION})")
include(CPack)
