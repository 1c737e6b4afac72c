# Lets `opsweep run` share its cases among the tasks of mpirun or srun.
find_package(MPI COMPONENTS C QUIET)
if(NOT MPI_C_FOUND)
  message(STATUS "MPI was not found, so opsweep-cluster.so will not be built")
  return()
endif()

add_library(opsweep-cluster MODULE mpi_messenger.cc)
target_include_directories(opsweep-cluster PRIVATE ../..)
target_compile_definitions(opsweep-cluster PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(opsweep-cluster PRIVATE MPI::MPI_C)
set_target_properties(opsweep-cluster PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(opsweep opsweep-cluster)
install_plugins(opsweep-cluster)
