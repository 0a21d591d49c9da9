# Each test runs on the CPU and in the interpreter. tests/gpu runs the same ones on the GPU targets.
foreach(topic examples language memory mistakes operators random)
  pliant_python_test(python_kernel_${topic} test_kernel_${topic}.py)
endforeach()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  pliant_python_test(python_kernel_avx2 . --places cpu:x86-64-v3 --seeds 40:200 CONFIGURATIONS all)
endif()
