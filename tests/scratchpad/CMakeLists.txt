# The code generator's tests on the simulated scratchpad. lit finds the other files here.

function(pliant_scratchpad_test name label)
  add_test(NAME scratchpad_${name} CONFIGURATIONS all COMMAND ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/cases)
  set_tests_properties(scratchpad_${name} PROPERTIES LABELS ${label} TIMEOUT 3600)
endfunction()

pliant_scratchpad_test(kernels acceptance codegen_test --scratchpad)
set(graphs graph_property_test --target scratchpad)
pliant_scratchpad_test(random_graphs_sample acceptance ${graphs} --graphs 8 --fusion stitch)
pliant_scratchpad_test(random_graphs scratchpad ${graphs} --seed 100 --graphs 60)
pliant_scratchpad_test(reported scratchpad pliant check --target scratchpad reported)

if(PLIANT_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(check_cases ${Python_EXECUTABLE} check_cases.py --pliant $<TARGET_FILE:pliant>)
  set(small --compile=--target=scratchpad:unified=1536K,a=16K,b=16K,c=16K)
  pliant_scratchpad_test(cases scratchpad ${check_cases} --compile=--target=scratchpad hard invalid models)
  pliant_scratchpad_test(small_cases scratchpad ${check_cases} ${small} hard invalid models)
endif()
