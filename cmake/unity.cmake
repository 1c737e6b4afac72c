# Most of a file's compile time goes into the templates of the same few libraries, so each folder of
# a target is compiled as one unit. Names that are private to a file must be unique in its folder.
option(OPSWEEP_UNITY "Compile each folder as one unit; turn it off for quicker edits" ON)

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
