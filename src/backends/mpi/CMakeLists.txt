# Preloaded into mpirun. Built even without MPI, since a user's backend may bring its own MPI.
add_library(opsweep-loopback MODULE loopback.c)
target_compile_options(opsweep-loopback PRIVATE -fno-sanitize=all)
target_link_options(opsweep-loopback PRIVATE -fno-sanitize=all)
set(plugins opsweep-loopback)

# `--backend mpi`
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_library(opsweep-mpi MODULE chunks.cc exchange.cc plugin.cc shared_staging.cc transport.cc)
  compile_by_folder(opsweep-mpi)
  target_compile_definitions(opsweep-mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(opsweep-mpi PRIVATE opsweep_engine MPI::MPI_C)
  set_target_properties(opsweep-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  list(APPEND plugins opsweep-mpi)
else()
  message(STATUS "Open MPI was not found, so opsweep-mpi.so will not be built")
endif()

set_target_properties(${plugins} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_custom_target(rank_plugins)
add_dependencies(rank_plugins ${plugins})
add_dependencies(opsweep rank_plugins)
install_plugins(${plugins})
