# What `cmake --install` lays out, and the .deb that `cpack` makes of it. The layout can be moved as a whole.
include(CMakePackageConfigHelpers)

install(TARGETS requant_shared requant_static EXPORT requant)
install(DIRECTORY include/requant TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
if(REQUANT_CLI)
  install(TARGETS requant)
endif()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/requant)
install(EXPORT requant NAMESPACE requant:: FILE requant-config.cmake DESTINATION ${config_folder})
write_basic_package_version_file(requant-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/requant-config-version.cmake DESTINATION ${config_folder})

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
list(TRANSFORM runtime_libraries PREPEND -l OUTPUT_VARIABLE runtime_flags)
list(JOIN runtime_flags " " runtime_flags)
configure_file(${CMAKE_CURRENT_LIST_DIR}/requant.pc.in requant.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/requant.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The requant project")
set(CPACK_PACKAGE_DESCRIPTION "The requant command, and the C and C++ library with its headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
