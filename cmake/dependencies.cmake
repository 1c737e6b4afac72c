# Finds the libraries, and names the Debian package of any that is missing.

macro(require_package name debian_package)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "opsweep needs ${name}. On Debian or Ubuntu, install ${debian_package}, "
                        "or run scripts/install-packages to get all dependencies.")
  endif()
endmacro()

function(require_header variable header debian_package)
  find_path(${variable} ${header})
  if(NOT ${variable})
    message(FATAL_ERROR "opsweep needs ${header}. On Debian or Ubuntu, install ${debian_package}, "
                        "or run scripts/install-packages to get all dependencies.")
  endif()
endfunction()

require_package(hwy libhwy-dev CONFIG)
require_package(fmt libfmt-dev CONFIG)
require_package(CLI11 libcli11-dev CONFIG)
require_package(tomlplusplus libtomlplusplus-dev CONFIG)
require_package(nlohmann_json nlohmann-json3-dev CONFIG)
require_package(SQLite3 libsqlite3-dev)
require_package(OpenMP "g++ (or libomp-dev for Clang)" COMPONENTS CXX)
require_package(Threads libc6-dev)
require_header(DLPACK_INCLUDE_DIR dlpack/dlpack.h libdlpack-dev)
require_header(LAPACK_INCLUDE_DIR lapack.h liblapacke-dev)
require_header(CBLAS_INCLUDE_DIR cblas.h libopenblas-openmp-dev)

# OpenBLAS is loaded from this path when it is first needed, and is not linked. Its OpenMP build
# shares the kernels' threads.
find_library(OPENBLAS_LIBRARY NAMES libopenblas.so.0 openblas PATH_SUFFIXES openblas-openmp)
if(NOT OPENBLAS_LIBRARY)
  message(FATAL_ERROR "opsweep needs OpenBLAS. On Debian or Ubuntu, install libopenblas-openmp-dev, "
                      "or run scripts/install-packages to get all dependencies.")
endif()
