name: benchmark_build
