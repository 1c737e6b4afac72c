# Most of a file's compile time goes into the templates of the same few libraries, so each folder of
# a target, or each group of folders, is compiled as one unit. Names that are private to a file must
# be unique in its unit.
option(OPSWEEP_UNITY "Compile folders as single units; turn it off for quicker edits" ON)

function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPSWEEP_UNITY} UNITY_BUILD_MODE GROUP)
  # GCC would take each included source for a header, where private types cannot be members.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    # Highway has such a file include itself once for each instruction set.
    file(STRINGS ${source} includes_itself REGEX "^#define HWY_TARGET_INCLUDE")
    if(NOT includes_itself)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()

# After compile_by_folder, makes one unit of these folders and files, without subfolders.
function(compile_together unit)
  foreach(pattern IN LISTS ARGN)
    file(GLOB sources LIST_DIRECTORIES false ${pattern} ${pattern}/*.cc)
    foreach(source IN LISTS sources)
      get_source_file_property(group ${source} UNITY_GROUP)
      if(group)
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
      endif()
    endforeach()
  endforeach()
endfunction()

# Options on the unit's own sources would take them out of it, so they go on the file that CMake
# writes.
function(unit_options target unit)
  get_target_property(folder ${target} BINARY_DIR)
  set_property(SOURCE ${folder}/CMakeFiles/${target}.dir/Unity/unity_${unit}_cxx.cxx
               TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${ARGN})
endfunction()
