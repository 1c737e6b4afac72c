# The CUDA plug-ins again, in build/emulated, with their device code compiled for the host.
if(NOT TARGET nvidia_plugin)
  message(STATUS "Without cuDNN and NCCL, the tests of the CUDA plug-ins will not be built")
  return()
endif()
require_package(Boost CONFIG COMPONENTS context)

file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cc)
add_library(cuda_emulator SHARED ${emulator_sources})
target_include_directories(cuda_emulator PUBLIC .. ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(cuda_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${DLPACK_INCLUDE_DIR})
target_compile_options(cuda_emulator PRIVATE -O2)
target_link_libraries(cuda_emulator PRIVATE Boost::context ${CMAKE_DL_LIBS})
set_target_properties(cuda_emulator PROPERTIES CXX_VISIBILITY_PRESET default)

# A misaligned access, which the host would allow, stops the process.
add_library(emulated_code INTERFACE)
target_compile_options(emulated_code INTERFACE
  "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/emulator/device_code.h" -O1 -fno-strict-aliasing
  -Wno-unknown-pragmas -fsanitize=alignment -fsanitize-undefined-trap-on-error)
target_link_libraries(emulated_code INTERFACE cuda_emulator)

get_target_property(device_sources cuda_device SOURCES)
set_source_files_properties(${device_sources} PROPERTIES LANGUAGE CXX)
add_library(emulated_device OBJECT ${device_sources})
target_link_libraries(emulated_device PRIVATE emulated_code)

file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_ins/*.cc)
add_library(library_stand_ins OBJECT ${stand_in_sources})
compile_by_folder(library_stand_ins)
target_compile_options(library_stand_ins PRIVATE -O1)
target_include_directories(library_stand_ins SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
target_link_libraries(library_stand_ins PRIVATE cuda_emulator opsweep_kernels)

foreach(name cuda nccl nvidia)
  add_library(emulated-${name} MODULE)
  target_link_libraries(emulated-${name} PRIVATE ${name}_plugin cuda_host emulated_device
                        library_stand_ins cuda_emulator)
  target_link_options(emulated-${name} PRIVATE LINKER:--no-undefined)
  set_target_properties(emulated-${name} PROPERTIES PREFIX "" OUTPUT_NAME opsweep-${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)
endforeach()

# A user's plug-in, by nvcc and for the emulator. The host's compiler cannot read <<<...>>>.
foreach(source ${PROJECT_SOURCE_DIR}/examples/cuda_plugin.cu ${CMAKE_CURRENT_SOURCE_DIR}/unruly.cu)
  cmake_path(GET source STEM name)
  add_library(${name}_by_nvcc MODULE ${source})
  target_include_directories(${name}_by_nvcc PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name}_by_nvcc PRIVATE CUDA::cudart_static)
  set_target_properties(${name}_by_nvcc PROPERTIES PREFIX "" EXPORT_COMPILE_COMMANDS OFF)

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX REPLACE "([a-z_]+)<<<([^,]*),([^>]*)>>>([^;]*)"
         "opsweep::emulator::launch({dim3(\\2), dim3(\\3)}, [\&] { \\1\\4; })" text "${text}")
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "${text}" @ONLY)
  add_library(emulated_${name} MODULE ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(emulated_${name} PRIVATE emulated_code)
  set_target_properties(emulated_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)
endforeach()
