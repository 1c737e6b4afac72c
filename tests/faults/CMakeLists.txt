# Kernels that are wrong on purpose, and the test that default sweeps catch them.

file(GLOB planted_sources CONFIGURE_DEPENDS planted/*.cc)
add_library(planted_faults STATIC ${planted_sources})
compile_by_folder(planted_faults)
target_include_directories(planted_faults PUBLIC ..)
target_compile_options(planted_faults PRIVATE -O1)
target_link_libraries(planted_faults PUBLIC opsweep_engine)

# `--backend build/faults.so:NAME`
add_library(faults MODULE plugin.cc)
target_link_libraries(faults PRIVATE planted_faults)
set_target_properties(faults PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(list_faults list_faults.cc)
target_compile_options(list_faults PRIVATE -O0)
target_link_libraries(list_faults PRIVATE planted_faults)
set_target_properties(list_faults PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(faults_tests faults_test.cc)
target_compile_options(faults_tests PRIVATE -O1)
target_compile_definitions(faults_tests PRIVATE
  OPSWEEP_COMMAND="$<TARGET_FILE:opsweep>" FAULTS_LIBRARY="$<TARGET_FILE:faults>")
target_link_libraries(faults_tests PRIVATE GTest::gmock_main planted_faults)
add_dependencies(faults_tests opsweep faults)
add_test(NAME faults COMMAND faults_tests --gtest_brief=1)
# The longest test starts first.
set_tests_properties(faults PROPERTIES COST 100)

# Holds the examples to plain C99. tests/cli and tests/python run them.
foreach(example plugin sharded jacobi)
  add_library(example_${example} MODULE ${PROJECT_SOURCE_DIR}/examples/${example}.c)
  target_include_directories(example_${example} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(example_${example} SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
  target_compile_options(example_${example} PRIVATE -pedantic)
  target_link_libraries(example_${example} PRIVATE m)
  set_target_properties(example_${example} PROPERTIES
    C_STANDARD 99 C_EXTENSIONS OFF PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
