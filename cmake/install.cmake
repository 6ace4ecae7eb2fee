# The library, its headers and its CMake package. A wheel's prefix is the Python package's folder.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/serrate)
if(SERRATE_PYTHON)
  set(namelink NAMELINK_SKIP)  # A wheel cannot hold links, and would get a second copy.
endif()
install(TARGETS serrate EXPORT serrate LIBRARY ${namelink}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY csrc/include/serrate TYPE INCLUDE)
install(EXPORT serrate NAMESPACE serrate:: FILE serrateConfig.cmake DESTINATION ${package_folder})

# A program that is written against one release compiles against every later one.
write_basic_package_version_file(serrateConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/serrateConfigVersion.cmake DESTINATION ${package_folder})
