add_test(NAME libraries_env CONFIGURATIONS all COMMAND ${PROJECT_SOURCE_DIR}/scripts/libraries-env)
set_tests_properties(libraries_env PROPERTIES LABELS libraries FIXTURES_SETUP libraries_env)

add_test(NAME libraries CONFIGURATIONS all
  COMMAND ${PROJECT_SOURCE_DIR}/build/libraries-env/bin/python -B -m pytest --quiet
          -p no:cacheprovider .
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(libraries PROPERTIES
  LABELS libraries FIXTURES_REQUIRED libraries_env PROCESSORS 2)
