# Every build compiles the fuzzers, so that they keep up with the parsers. scripts/fuzz runs them.
foreach(name case_line condition driver_command)
  if(OPSWEEP_FUZZ)
    add_executable(fuzz_${name} ${name}.cc)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cc)
  endif()
  target_include_directories(fuzz_${name} PRIVATE ..)
  target_compile_options(fuzz_${name} PRIVATE -O0)
  target_link_libraries(fuzz_${name} PRIVATE opsweep_engine)
endforeach()
if(OPSWEEP_FUZZ)
  # Traced comparisons, and the search for a near name, would otherwise take most of the time.
  target_compile_options(opsweep_engine PRIVATE -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/support/text.cc TARGET_DIRECTORY opsweep_kernels
                              PROPERTIES COMPILE_OPTIONS -O2 SKIP_UNITY_BUILD_INCLUSION ON)
endif()
