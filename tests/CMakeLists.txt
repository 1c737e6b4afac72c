require_package(GTest "libgtest-dev and libgmock-dev" CONFIG)
require_header(MPFR_INCLUDE_DIR mpfr.h libmpfr-dev)

# One program for each folder, which mirrors a folder of src.
function(add_test_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE .)
  target_compile_options(${folder}_tests PRIVATE -O1)
  target_link_libraries(${folder}_tests PRIVATE GTest::gmock_main ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1)
endfunction()

add_test_folder(support opsweep_kernels)
add_test_folder(tensor opsweep_kernels)
add_test_folder(ops opsweep_kernels mpfr)
add_test_folder(kernels opsweep_kernels)

add_subdirectory(faults)
