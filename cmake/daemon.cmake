# The daemon's systemd unit, for the prefix that it is installed under.
if(NOT SONDE_STATIC)
  install(CODE "
    file(READ \"${PROJECT_SOURCE_DIR}/packaging/sonde.service\" unit)
    string(REPLACE \"=/usr/bin/\" \"=\${CMAKE_INSTALL_PREFIX}/bin/\" unit \"\${unit}\")
    file(WRITE \"${PROJECT_BINARY_DIR}/sonde.service\" \"\${unit}\")")
  install(FILES ${PROJECT_BINARY_DIR}/sonde.service DESTINATION lib/systemd/system)
endif()
