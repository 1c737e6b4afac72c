# find_package(opsweep) gives
#   opsweep::backend   opsweep/backend.h, for a plug-in in C
#   opsweep::kernels   the tensors and the CPU kernels, in a project that has enabled C++
# With COMPONENTS backend, the kernels' dependencies are not needed.
include(CMakeFindDependencyMacro)

find_path(OPSWEEP_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT OPSWEEP_DLPACK_INCLUDE_DIR)
  set(opsweep_FOUND FALSE)
  set(opsweep_NOT_FOUND_MESSAGE "opsweep needs dlpack.h. On Debian or Ubuntu, install libdlpack-dev.")
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/opsweep-backend.cmake)
target_include_directories(opsweep::backend INTERFACE ${OPSWEEP_DLPACK_INCLUDE_DIR})

if("kernels" IN_LIST opsweep_FIND_COMPONENTS OR (CMAKE_CXX_COMPILER_LOADED AND NOT opsweep_FIND_COMPONENTS))
  find_dependency(fmt CONFIG)
  find_dependency(hwy CONFIG)
  find_dependency(OpenMP COMPONENTS CXX)
  find_dependency(Threads)
  include(${CMAKE_CURRENT_LIST_DIR}/opsweep-kernels.cmake)
endif()
