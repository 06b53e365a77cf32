# A .deb of all that `make install` installs, the agents that were built included.
if(NOT SONDE_STATIC)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Sonde authors")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sampling profiler with complete stacks")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # These are loaded on first use, so they are not found among the linked ones.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, libdebuginfod1, libsqlite3-0")
  include(CPack)
endif()
