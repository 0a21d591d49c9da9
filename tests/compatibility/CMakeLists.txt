add_test(NAME compatibility_test
  COMMAND ${PROJECT_SOURCE_DIR}/build/venv/bin/python -m pytest -q -ra
          ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(compatibility_test PROPERTIES ENVIRONMENT
  "PLIANT_BUILD_DIR=${PROJECT_BINARY_DIR};PLIANT_SANITIZE=${PLIANT_SANITIZE};CC=${CMAKE_C_COMPILER}")
set(standin ${PROJECT_BINARY_DIR}/tests/cuda_standin)
set_property(TEST compatibility_test APPEND PROPERTY ENVIRONMENT
  LD_LIBRARY_PATH=${standin}:${standin}/cublas)
