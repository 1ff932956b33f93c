find_package(GTest REQUIRED)
enable_testing()
file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
add_executable(opdiff_tests ${test_sources})
target_link_libraries(opdiff_tests PRIVATE opdiff_core GTest::gmock_main)
# Optimising the tests would double the build's time and gain nothing.
target_compile_options(opdiff_tests PRIVATE -O0)
compile_in_groups(opdiff_tests)
add_test(NAME core COMMAND opdiff_tests)

# Only the code that starts threads, so that `make sanitize-threads` need not build the rest.
add_executable(opdiff_thread_tests EXCLUDE_FROM_ALL tests/cpp/threads_test.cpp)
target_link_libraries(opdiff_thread_tests PRIVATE opdiff_inputs opdiff_compare GTest::gtest_main)
set_target_properties(opdiff_thread_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

find_package(benchmark REQUIRED)
add_executable(opdiff_kernel_benchmarks EXCLUDE_FROM_ALL benchmarks/kernels.cpp)
target_link_libraries(opdiff_kernel_benchmarks PRIVATE opdiff_core benchmark::benchmark_main)
# Highway includes the source again for each instruction set.
target_include_directories(opdiff_kernel_benchmarks PRIVATE ${PROJECT_SOURCE_DIR})

add_executable(opdiff_null_worker EXCLUDE_FROM_ALL benchmarks/null_worker.cpp)
target_link_libraries(opdiff_null_worker PRIVATE opdiff_core)

find_library(MPFR_LIBRARY mpfr REQUIRED)
add_executable(opdiff_mpfr_loop EXCLUDE_FROM_ALL benchmarks/mpfr_loop.cpp)
target_link_libraries(opdiff_mpfr_loop PRIVATE ${MPFR_LIBRARY})
