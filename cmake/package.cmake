# A .deb of all that `make install` installs, under /usr.
if(NOT SONDE_STATIC)
  set(CPACK_GENERATOR DEB)
  set(CPACK_SET_DESTDIR ON)
  set(CPACK_INSTALL_PREFIX /usr)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/debian/stage.cmake)
  set(CPACK_PACKAGE_CONTACT "The Sonde authors")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sampling profiler with complete stacks")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "Sonde records the stacks of programs as they ship: optimised, stripped, and
without frame pointers. This package also has the agents for remote targets,
and libsonde-reach, which notes the code that a process runs.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # These are loaded on first use, so they are not found among the linked ones.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, libdebuginfod1, libsqlite3-0")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "adb, binutils | llvm, openssh-client, xdg-utils")
  file(WRITE ${PROJECT_BINARY_DIR}/shlibs "libsonde-reach 1 sonde (>= ${PROJECT_VERSION})\n")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/triggers
                                         ${PROJECT_BINARY_DIR}/shlibs)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  include(CPack)
endif()
