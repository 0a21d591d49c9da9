add_test(NAME ray_env CONFIGURATIONS all COMMAND ${PROJECT_SOURCE_DIR}/scripts/ray-env)
set_tests_properties(ray_env PROPERTIES LABELS ray FIXTURES_SETUP ray_env)

add_test(NAME ray_serve CONFIGURATIONS all
  COMMAND ${PROJECT_SOURCE_DIR}/build/ray-env/bin/python -B -m pytest --quiet --disable-warnings
          -p no:cacheprovider .
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(ray_serve PROPERTIES LABELS ray FIXTURES_REQUIRED ray_env PROCESSORS 2)
