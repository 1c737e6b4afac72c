if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "opsweep needs GCC 12 or later, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. Name a newer one in CXX, or install a wheel.")
endif()
require_package(hwy CONFIG)
require_package(fmt CONFIG)
require_package(CLI11 CONFIG)
require_package(tomlplusplus CONFIG)
require_package(nlohmann_json CONFIG)
require_package(SQLite3)
require_package(OpenMP COMPONENTS CXX)
require_package(Threads)
require_header(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
require_header(LAPACK_INCLUDE_DIR lapack.h)
require_header(CBLAS_INCLUDE_DIR cblas.h)

# OpenBLAS is loaded from this path when it is first needed, and is not linked. Its OpenMP build
# shares the kernels' threads.
find_library(OPENBLAS_LIBRARY NAMES libopenblas.so.0 openblas PATH_SUFFIXES openblas-openmp)
if(NOT OPENBLAS_LIBRARY)
  stop_without(OpenBLAS)
endif()
