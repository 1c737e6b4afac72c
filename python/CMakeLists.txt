find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  stop_without("the headers of Python 3.11 or later")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cc)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${binding_sources})
compile_by_folder(_core)
target_link_libraries(_core PRIVATE opsweep_engine)
add_dependencies(_core rank_plugins)
if(TARGET opsweep-cluster)
  add_dependencies(_core opsweep-cluster)
endif()
if(OPSWEEP_CUDA)
  add_dependencies(_core cuda_plugins)
endif()

install(TARGETS _core LIBRARY DESTINATION opsweep COMPONENT python)
option(OPSWEEP_WITH_OPENBLAS "Put a copy of OpenBLAS into the package" OFF)
if(OPSWEEP_WITH_OPENBLAS)
  file(REAL_PATH ${OPENBLAS_LIBRARY} openblas)
  install(FILES ${openblas} RENAME libopenblas.so.0 DESTINATION opsweep COMPONENT python)
endif()
# What opsweep.get_include() offers to the author of a C backend.
install(FILES ${PROJECT_SOURCE_DIR}/include/opsweep/backend.h
              ${PROJECT_SOURCE_DIR}/include/opsweep/cuda_backend.h
        DESTINATION opsweep/include/opsweep COMPONENT python)
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h
        DESTINATION opsweep/include/dlpack COMPONENT python)
