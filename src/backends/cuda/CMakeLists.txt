# `--backend cuda`, `nccl` and `nvidia`. Host code is compiled once, into objects that the tests link
# with an emulator instead of with CUDA.
set(kernels ${PROJECT_SOURCE_DIR}/src/kernels/cuda)

function(add_host_objects name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
  compile_by_folder(${name})
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  target_include_directories(${name} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${name} PUBLIC opsweep_engine)
endfunction()

add_host_objects(cuda_host ${kernels}/*.cc cuda_backend.cc)

file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS ${kernels}/*.cu)
add_library(cuda_device OBJECT ${device_sources})
target_include_directories(cuda_device PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
# Without contraction, the device computes the bits that the emulator does.
target_compile_options(cuda_device PRIVATE --expt-relaxed-constexpr -fmad=false
                       -Xcompiler=-ffp-contract=off -Xptxas=--warn-on-spills --compress-mode=size)
# clang-tidy reads these files as tests/cuda compiles them.
set_target_properties(cuda_device PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_custom_target(cuda_plugins)
function(add_cuda_plugin name)
  add_library(opsweep-${name} MODULE)
  target_link_libraries(opsweep-${name} PRIVATE ${name}_plugin cuda_host cuda_device CUDA::cusolver
                        CUDA::cudart_static ${ARGN})
  target_link_options(opsweep-${name} PRIVATE LINKER:--no-undefined,--as-needed)
  set_target_properties(opsweep-${name} PROPERTIES PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LINKER_LANGUAGE CXX)
  add_dependencies(cuda_plugins opsweep-${name})
  install_plugins(opsweep-${name})
endfunction()

add_host_objects(cuda_plugin plugin.cc)
add_cuda_plugin(cuda)

if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(STATUS "NCCL was not found, so opsweep-nccl.so and opsweep-nvidia.so will not be built")
  return()
endif()
add_host_objects(nccl_plugin ../nccl/*.cc)
target_include_directories(nccl_plugin SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
add_cuda_plugin(nccl ${NCCL_LIBRARY})

if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "cuDNN was not found, so opsweep-nvidia.so will not be built")
  return()
endif()
add_host_objects(nvidia_plugin ../nvidia/*.cc ../nccl/world.cc)
target_include_directories(nvidia_plugin SYSTEM PUBLIC ${NCCL_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
add_cuda_plugin(nvidia ${NCCL_LIBRARY} ${CUDNN_LIBRARY})
