# `cmake --install` and CPack both write in the build folder, so these take turns.
pliant_python_test(install test_install.py -k "not minilm")
pliant_python_test(packages test_install.py -k minilm CONFIGURATIONS all)
set_tests_properties(install PROPERTIES RESOURCE_LOCK install)
set_tests_properties(packages PROPERTIES RESOURCE_LOCK install LABELS download)
set_property(TEST install packages APPEND PROPERTY ENVIRONMENT PLIANT_BUILD_DIR=${PROJECT_BINARY_DIR})

# The test builds this itself. The target only tells clang-tidy how.
add_library(pliant_neighbours OBJECT EXCLUDE_FROM_ALL neighbours.cc)
target_compile_options(pliant_neighbours PRIVATE -fexceptions)
