find_package(GTest REQUIRED)
enable_testing()
file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
add_executable(opdiff_tests ${test_sources})
target_link_libraries(opdiff_tests PRIVATE opdiff_core GTest::gmock_main)
# Optimising the tests would double the build's time and gain nothing.
target_compile_options(opdiff_tests PRIVATE -O0)
add_test(NAME core COMMAND opdiff_tests)

find_package(benchmark REQUIRED)
add_executable(opdiff_kernel_benchmarks EXCLUDE_FROM_ALL benchmarks/kernels.cpp)
target_link_libraries(opdiff_kernel_benchmarks PRIVATE opdiff_core benchmark::benchmark_main)
# Highway includes the source again for each instruction set.
target_include_directories(opdiff_kernel_benchmarks PRIVATE ${PROJECT_SOURCE_DIR})
