# What batch_norm.py loads. It compares with oneDNN, and so needs it.
find_package(dnnl 3 CONFIG QUIET)
if(dnnl_FOUND)
  add_library(batch_norm_calls MODULE batch_norm_calls.cc)
  target_link_libraries(batch_norm_calls PRIVATE opsweep_kernels DNNL::dnnl)
  # A search path given outright, since CMake warns when it finds a second libgomp beside oneDNN.
  set_target_properties(batch_norm_calls PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} SKIP_BUILD_RPATH ON)
  target_link_options(batch_norm_calls PRIVATE LINKER:-rpath,$<TARGET_FILE_DIR:DNNL::dnnl>)
endif()

# What eigh.py loads.
add_library(eigh_calls MODULE eigh_calls.cc)
target_link_libraries(eigh_calls PRIVATE opsweep_kernels)
set_target_properties(eigh_calls PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# What collectives.py loads.
require_package(MPI COMPONENTS C)
add_library(collectives_calls MODULE collectives_calls.cc)
target_compile_definitions(collectives_calls PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(collectives_calls PRIVATE opsweep_engine MPI::MPI_C)
set_target_properties(collectives_calls PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(conversion conversion.cc)
target_link_libraries(conversion PRIVATE opsweep_kernels)
set_target_properties(conversion PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# All that `make bench` runs.
add_custom_target(benchmarks)
add_dependencies(benchmarks opsweep opsweep-lapack faults conversion eigh_calls collectives_calls)
if(dnnl_FOUND)
  add_dependencies(benchmarks batch_norm_calls opsweep-onednn)
endif()
