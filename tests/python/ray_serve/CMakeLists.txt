# It needs the environment that scripts/ray-env makes.
add_test(NAME ray_serve CONFIGURATIONS all
  COMMAND ${PROJECT_BINARY_DIR}/ray-env/bin/python -B -m pytest --quiet --disable-warnings
          -p no:cacheprovider .
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(ray_serve PROPERTIES LABELS ray PROCESSORS 2)
