add_test(NAME torch_env CONFIGURATIONS all COMMAND ${PROJECT_SOURCE_DIR}/scripts/torch-env)
set_tests_properties(torch_env PROPERTIES LABELS torch FIXTURES_SETUP torch_env)

# pytest's capture of logs would switch on PyTorch's slow tracing of its compiler.
foreach(topic cuda custom_operators exported fallback halves imports interpolation lazy_tensors
              models opinfo semantics weights)
  add_test(NAME torch_${topic} CONFIGURATIONS all
    COMMAND ${PROJECT_SOURCE_DIR}/build/torch-env/bin/python -B -m pytest --quiet
            -p no:cacheprovider -p no:logging test_${topic}.py
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(torch_${topic} PROPERTIES
    LABELS torch FIXTURES_REQUIRED torch_env ENVIRONMENT OMP_WAIT_POLICY=PASSIVE)
endforeach()
