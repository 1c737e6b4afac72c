# Tensors, operators' contracts and the native kernels: usable without the sweep engine.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS support/*.cc tensor/*.cc judge/*.cc ops/*.cc case/*.cc inputs/*.cc
     graph/*.cc kernels/*.cc)
list(FILTER kernel_sources EXCLUDE REGEX "/src/kernels/cuda/")
add_library(opsweep_kernels STATIC ${kernel_sources})
compile_by_folder(opsweep_kernels)
compile_together(native tensor inputs kernels kernels/cpu kernels/cpu/batch_norm
                 kernels/cpu/collectives kernels/cpu/eigh)
compile_together(families judge ops/batch_norm ops/collectives ops/eigh ops/elementwise
                 ops/elementwise/catalogue ops/quantization)
compile_together(cases support ops ops/*/default_sweep.cc ops/elementwise/dtype_suites.cc case)
compile_together(graphs graph ops/graph)
compile_together(layers ops/layers)
# Much of the compile time of code without hot loops goes into inlining strings and containers.
set(less_inlining "$<$<CXX_COMPILER_ID:GNU>:-fno-inline-functions;--param=max-inline-insns-single=15>")
unit_options(opsweep_kernels families
             "$<$<CONFIG:Release>:-O2;$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>>")
# Arithmetic in long double gains nothing from more.
unit_options(opsweep_kernels src_ops_elementwise_f64 $<$<CONFIG:Release>:-O1>)
unit_options(opsweep_kernels src_kernels_cpu_scalar $<$<CONFIG:Release>:-O1>)
unit_options(opsweep_kernels cases "$<$<CONFIG:Release>:-O2;${less_inlining}>")
unit_options(opsweep_kernels src_kernels_cpu_layers
             "$<$<CONFIG:Release>:-O2;$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>>")
unit_options(opsweep_kernels layers
             "$<$<CONFIG:Release>:-O2;${less_inlining};$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>>")
unit_options(opsweep_kernels graphs
             "$<$<CONFIG:Release>:-O2;${less_inlining};$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>>")
target_include_directories(opsweep_kernels PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${CMAKE_CURRENT_SOURCE_DIR}>")
target_link_libraries(opsweep_kernels PUBLIC fmt::fmt hwy::hwy OpenMP::OpenMP_CXX Threads::Threads)
target_link_libraries(opsweep_kernels PRIVATE ${CMAKE_DL_LIBS}
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(opsweep_kernels SYSTEM PRIVATE ${LAPACK_INCLUDE_DIR} ${CBLAS_INCLUDE_DIR})
target_compile_definitions(opsweep_kernels PRIVATE OPSWEEP_OPENBLAS="${OPENBLAS_LIBRARY}")
# Leaves AVX-512, AVX2, SSE4, NEON and the baseline. The maths needs vectors of a known size.
set(skipped SSSE3 AVX3_DL SVE SVE2 SVE_256 SVE2_128 ${OPSWEEP_SKIPPED_TARGETS})
list(JOIN skipped "|HWY_" skipped)
target_compile_definitions(opsweep_kernels PUBLIC
  "$<BUILD_INTERFACE:HWY_DISABLED_TARGETS=(HWY_${skipped})>")
# Highway 1.0 marks its NEON functions +crypto, so GCC cannot inline them into the constructors that
# it writes itself unless those are too. No cryptographic instruction is used.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND hwy_VERSION VERSION_LESS 1.1)
  target_compile_options(opsweep_kernels PRIVATE -march=armv8-a+crypto)
endif()
# Without these, a loop with a root or a choice in it is not vectorised.
set_source_files_properties(graph/loops.cc graph/error_sums.cc PROPERTIES COMPILE_OPTIONS
  "-fno-trapping-math;-fno-math-errno;$<$<CONFIG:Release>:-O2>")
# GCC's scheduler then interleaves the two vectors of a step, which hides their latency.
set_source_files_properties(kernels/cpu/fast/fast_kernels.cc PROPERTIES COMPILE_OPTIONS
  "-fno-trapping-math;$<$<CONFIG:Release>:-O2;$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>>")

# Everything else but main(), so that the Python package and the tests can link it too.
file(GLOB engine_sources CONFIGURE_DEPENDS backends/*.cc plan/*.cc execute/*.cc workers/*.cc cluster/*.cc store/*.cc
     replay/*.cc bench/*.cc evidence/*.cc explain/*.cc shrink/*.cc known/*.cc experiments/*.cc report/*.cc cli/*.cc)
list(FILTER engine_sources EXCLUDE REGEX "/cli/main\\.cc$")
add_library(opsweep_engine STATIC ${engine_sources})
compile_by_folder(opsweep_engine)
# Plug-ins link `backends` alone, so it stays a unit of its own.
compile_together(running plan execute workers store)
compile_together(diagnosis evidence explain shrink known)
compile_together(commands cluster bench report cli)
unit_options(opsweep_engine running "$<$<CONFIG:Release>:${less_inlining}>")
unit_options(opsweep_engine diagnosis $<$<CONFIG:Release>:-O1>)
unit_options(opsweep_engine src_experiments $<$<CONFIG:Release>:-O1>)
unit_options(opsweep_engine src_replay "$<$<CONFIG:Release>:-O1;${less_inlining}>")
unit_options(opsweep_engine commands "$<$<CONFIG:Release>:-O1;${less_inlining}>")
file(GLOB page_parts CONFIGURE_DEPENDS report/page/*)
add_custom_command(OUTPUT page.cc DEPENDS ${page_parts} ${PROJECT_SOURCE_DIR}/cmake/page.cmake
  COMMAND ${CMAKE_COMMAND} -D FOLDER=${CMAKE_CURRENT_SOURCE_DIR}/report/page -D OUTPUT=page.cc
          -P ${PROJECT_SOURCE_DIR}/cmake/page.cmake)
file(GLOB bundled CONFIGURE_DEPENDS ../sweeps/*.toml ../known/*.toml)
add_custom_command(OUTPUT bundle.cc DEPENDS ${bundled} ${PROJECT_SOURCE_DIR}/cmake/bundle.cmake
  COMMAND ${CMAKE_COMMAND} -D ROOT=${PROJECT_SOURCE_DIR} -D OUTPUT=bundle.cc
          -P ${PROJECT_SOURCE_DIR}/cmake/bundle.cmake)
target_sources(opsweep_engine PRIVATE page.cc bundle.cc)
target_compile_options(opsweep_engine PRIVATE $<$<CONFIG:Release>:-O2>)
target_include_directories(opsweep_engine SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})
target_compile_definitions(opsweep_engine PUBLIC OPSWEEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(opsweep_engine
  PUBLIC opsweep_kernels nlohmann_json::nlohmann_json
  PRIVATE CLI11::CLI11 tomlplusplus::tomlplusplus SQLite::SQLite3 ${CMAKE_DL_LIBS})

add_executable(opsweep cli/main.cc)
target_link_libraries(opsweep PRIVATE opsweep_engine)
set_target_properties(opsweep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(cluster/mpi)
add_subdirectory(backends/mpi)
add_subdirectory(backends/onednn)
if(OPSWEEP_CUDA)
  add_subdirectory(backends/cuda)
endif()

# `--backend build/opsweep-lapack.so:DRIVER`
add_library(opsweep-lapack MODULE backends/lapack/lapack_backend.cc)
target_link_libraries(opsweep-lapack PRIVATE opsweep_engine)
set_target_properties(opsweep-lapack PROPERTIES PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_custom_target(plugins)
add_dependencies(plugins opsweep-lapack)
if(TARGET opsweep-onednn)
  add_dependencies(plugins opsweep-onednn)
endif()
if(OPSWEEP_CUDA)
  add_dependencies(plugins cuda_plugins)
endif()
