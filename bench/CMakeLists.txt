# build/bin/kernel_bench, which takes Google Benchmark's options, such as --benchmark_filter=avx2/gemm.
find_package(benchmark REQUIRED)
add_executable(kernel_bench kernels/layers.cc kernels/main.cc kernels/peaks.cc)
target_link_libraries(kernel_bench PRIVATE requant_core benchmark::benchmark)

if(REQUANT_TESTS)
  # No time is checked: only that every layer still reaches its kernel.
  add_test(NAME kernel_bench COMMAND kernel_bench --benchmark_min_time=0.001 --benchmark_filter=scalar/)
  set_tests_properties(kernel_bench PROPERTIES FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")
endif()
