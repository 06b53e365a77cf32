# CPack runs this on the installed tree, to make it follow Debian's policy.
file(GLOB_RECURSE pages ${CPACK_TEMPORARY_DIRECTORY}/*.[13])
list(FILTER pages INCLUDE REGEX "/share/man/")
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)

# Debian's zsh looks for site-functions under /usr/local alone.
set(zsh ${CPACK_TEMPORARY_DIRECTORY}/usr/share/zsh)
file(RENAME ${zsh}/site-functions ${zsh}/vendor-completions)

configure_file(${CMAKE_CURRENT_LIST_DIR}/lintian-overrides
               ${CPACK_TEMPORARY_DIRECTORY}/usr/share/lintian/overrides/sonde
               COPYONLY NO_SOURCE_PERMISSIONS)
