# Run while installing, since `cmake --install --prefix` names the prefix after the build.

# Install packaging/NAME.in as NAME in `directory`. Nothing is written into the build tree.
function(install_prefixed name directory)
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  string(REGEX REPLACE "/$" "" prefix "${prefix}")
  string(REPLACE " " "\\ " pkg_config_prefix "${prefix}")
  string(REPLACE " " "\\x20" unit_prefix "${prefix}")
  string(REPLACE "%" "%%" unit_prefix "${unit_prefix}")
  set(path "${prefix}/${directory}/${name}")
  message(STATUS "Installing: $ENV{DESTDIR}${path}")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name}.in" "$ENV{DESTDIR}${path}" @ONLY
                 NO_SOURCE_PERMISSIONS)
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${path}" PARENT_SCOPE)
endfunction()
