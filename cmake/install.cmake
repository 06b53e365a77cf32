# What is installed beside the programs and libraries.
if(SONDE_STATIC)
  return()
endif()

install(CODE "
  include(\"${PROJECT_SOURCE_DIR}/packaging/prefixed.cmake\")
  set(PROJECT_VERSION ${PROJECT_VERSION})
  set(CMAKE_INSTALL_BINDIR ${CMAKE_INSTALL_BINDIR})
  set(CMAKE_INSTALL_LIBDIR ${CMAKE_INSTALL_LIBDIR})
  set(CMAKE_INSTALL_INCLUDEDIR ${CMAKE_INSTALL_INCLUDEDIR})
  install_prefixed(sonde-reach.pc ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  install_prefixed(sonde.service lib/systemd/system)")

install(FILES packaging/sonde.bash RENAME sonde
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/sonde.zsh RENAME _sonde
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)

file(READ LICENSE licence)
configure_file(packaging/copyright.in copyright @ONLY)
install(FILES README.md LICENSE ${PROJECT_BINARY_DIR}/copyright TYPE DOC)
install(DIRECTORY docs TYPE DOC)

install(FILES packaging/man/libsonde-reach.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
if(SONDE_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

# The program writes its pages, from its option tables and the prose in packaging/man.
file(GLOB prose_files CONFIGURE_DEPENDS packaging/man/*.roff)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/man)
foreach(prose ${prose_files})
  get_filename_component(name ${prose} NAME_WE)
  string(REPLACE "-" ";" command ${name})
  list(POP_FRONT command)
  set(page ${PROJECT_BINARY_DIR}/man/${name}.1)
  add_custom_command(OUTPUT ${page} COMMAND sonde man-page ${command} < ${prose} > ${page}
                     DEPENDS sonde ${prose} COMMENT "Writing ${name}.1")
  list(APPEND man_pages ${page})
endforeach()
add_custom_target(man-pages ALL DEPENDS ${man_pages})
install(FILES ${man_pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
