# What goes into the Python package, and what `cmake --install` puts under a prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The command and the Python extension each look for plug-ins beside themselves.
set(OPSWEEP_OWN_FOLDER ${CMAKE_INSTALL_LIBDIR}/opsweep)

# Those that were not built are left out.
function(install_plugins)
  if(OPSWEEP_PYTHON)
    install(TARGETS ${ARGN} LIBRARY DESTINATION opsweep COMPONENT python OPTIONAL)
  else()
    install(TARGETS ${ARGN} LIBRARY DESTINATION ${OPSWEEP_OWN_FOLDER} OPTIONAL)
  endif()
endfunction()

function(install_command_and_libraries)
  install(TARGETS opsweep RUNTIME DESTINATION ${OPSWEEP_OWN_FOLDER})
  install_plugins(opsweep-lapack)
  file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/opsweep/opsweep)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
  file(CREATE_LINK ${from_bin} ${PROJECT_BINARY_DIR}/link/opsweep SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/link/opsweep TYPE BIN)

  add_library(opsweep_backend INTERFACE)
  set_target_properties(opsweep_backend PROPERTIES EXPORT_NAME backend)
  set_target_properties(opsweep_kernels PROPERTIES EXPORT_NAME kernels)
  target_compile_features(opsweep_kernels INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/opsweep TYPE INCLUDE)
  set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/opsweep)
  foreach(part backend kernels)
    install(TARGETS opsweep_${part} EXPORT opsweep-${part} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT opsweep-${part} NAMESPACE opsweep:: DESTINATION ${folder})
  endforeach()
  write_basic_package_version_file(opsweep-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${PROJECT_SOURCE_DIR}/cmake/opsweep-config.cmake
                ${PROJECT_BINARY_DIR}/opsweep-config-version.cmake DESTINATION ${folder})
endfunction()
