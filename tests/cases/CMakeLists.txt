# The acceptance cases. Each folder and each setting is a test of its own, so they run in parallel.

# pliant_case_test(NAME COMMAND...) is a heavy test whose command starts in this folder.
function(pliant_case_test name)
  add_test(NAME cases_${name} CONFIGURATIONS all COMMAND ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cases_${name} PROPERTIES LABELS acceptance TIMEOUT 3600)
endfunction()

set(levels none elementwise compute stitch)

# `pliant check` compiles, runs and compares in one process.
pliant_case_test(hard pliant check hard)
pliant_case_test(refused pliant check reported/refused)
pliant_case_test(decoders pliant check reported/decoders)
foreach(level ${levels})
  pliant_case_test(values_${level} pliant check --fusion ${level} reported/values)
  pliant_case_test(quantised_${level} pliant check --fusion ${level} reported/quantised)
endforeach()

foreach(folder models hard)
  pliant_case_test(${folder}_aarch64 pliant-qemu check --cpu armv8-a ${folder})
  set_property(TEST cases_${folder}_aarch64 APPEND PROPERTY LABELS qemu)
endforeach()

# check_cases.py goes through a compiled file, and compares with no code of Pliant's.
if(PLIANT_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(check_cases ${Python_EXECUTABLE} check_cases.py --pliant $<TARGET_FILE:pliant>)
  pliant_case_test(models ${check_cases} models)
  pliant_case_test(models_xnnpack ${check_cases} --compile=--library=xnnpack hard models)
  set_tests_properties(cases_models_xnnpack PROPERTIES LABELS xnnpack)
  pliant_case_test(invalid ${check_cases} invalid)
  foreach(level ${levels})
    pliant_case_test(hard_${level} ${check_cases} --compile=--fusion=${level} hard)
  endforeach()
endif()
