cmake_minimum_required(VERSION 3.22)
project(opsweep VERSION 0.1.0 LANGUAGES C CXX)

option(OPSWEEP_TESTS "Build the tests, examples and benchmarks" OFF)
option(OPSWEEP_PYTHON "Build the Python extension" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Without contraction, inputs and references have the same bits on every processor.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off;-Wall;-Wextra;-Wno-missing-field-initializers>")

include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)
include(cmake/unity.cmake)
add_subdirectory(src)
if(OPSWEEP_PYTHON)
  add_subdirectory(python)
endif()
if(OPSWEEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
