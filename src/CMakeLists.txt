# Tensors, operators' contracts and the native kernels: usable without the sweep engine.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS support/*.cc tensor/*.cc ops/*.cc kernels/*.cc)
add_library(opsweep_kernels STATIC ${kernel_sources})
target_include_directories(opsweep_kernels PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(opsweep_kernels PUBLIC fmt::fmt hwy::hwy OpenMP::OpenMP_CXX Threads::Threads)
# Leaves AVX-512, AVX2, SSE4, NEON and the baseline. The maths needs vectors of a known size.
target_compile_definitions(opsweep_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
