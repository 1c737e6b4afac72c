# Stops with the one command that installs all that the build needs, so that a user who has no
# checkout does not meet the missing packages one by one.
function(stop_without what)
  file(STRINGS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/debian-packages.txt packages)
  if(OPSWEEP_PYTHON)
    list(APPEND packages python3-dev)
  endif()
  if(OPSWEEP_TESTS)
    set(for_tests "For the tests, also run `scripts/install-packages test`. ")
  endif()
  list(JOIN packages " " packages)
  # CMake leaves an indented line unwrapped.
  message(FATAL_ERROR
          "opsweep needs ${what}. On Debian or Ubuntu, this installs all that it needs:\n"
          "  sudo apt-get update && sudo apt-get install -y --no-install-recommends ${packages}\n"
          "${for_tests}For other systems, see docs/install.md.")
endfunction()

macro(require_package name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    stop_without(${name})
  endif()
endmacro()

function(require_header variable header)
  find_path(${variable} ${header})
  if(NOT ${variable})
    stop_without(${header})
  endif()
endfunction()

# pip's build sets CXX to the compiler that built Python, whether or not it is installed.
function(require_compiler)
  set(names c++ g++ clang++)
  separate_arguments(command UNIX_COMMAND "$ENV{CXX}")
  if(command)
    list(GET command 0 names)
  endif()
  find_program(compiler NAMES ${names} NO_CACHE)
  if(NOT compiler AND NOT CMAKE_CXX_COMPILER)
    stop_without("a C++ compiler")
  endif()
endfunction()
