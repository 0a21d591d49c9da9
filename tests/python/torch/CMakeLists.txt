# These need the environment that scripts/torch-env makes. pytest's capture of logs would switch on
# PyTorch's slow tracing of its compiler.
foreach(topic exported fallback imports models semantics weights)
  add_test(NAME torch_${topic} CONFIGURATIONS all
    COMMAND ${PROJECT_BINARY_DIR}/torch-env/bin/python -B -m pytest --quiet
            -p no:cacheprovider -p no:logging test_${topic}.py
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(torch_${topic} PROPERTIES LABELS torch ENVIRONMENT OMP_WAIT_POLICY=PASSIVE)
endforeach()
