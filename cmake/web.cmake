# The files of the HTML report, which src/export/html.c embeds. The scripts share one scope, and
# are joined in this order. The page's security policy names them by their digests.
set(web_scripts text names model selection comparison boxes palette state address search
                flame flame_painter brush lanes timeline spans thread_states heap functions details
                lines controls header trust app main)
list(TRANSFORM web_scripts APPEND .js)
set(web_directory ${PROJECT_BINARY_DIR}/web)

# Join files of web/ into `output`, and set `digest` to its SHA-256 as a list of C bytes.
function(sonde_web_file output digest)
  set(joined "")
  foreach(name ${ARGN})
    file(READ ${PROJECT_SOURCE_DIR}/web/${name} text)
    string(APPEND joined "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS web/${name})
    set_property(SOURCE src/export/html.c APPEND PROPERTY OBJECT_DEPENDS
                 ${PROJECT_SOURCE_DIR}/web/${name})
  endforeach()
  file(WRITE ${web_directory}/${output} "${joined}")
  string(SHA256 hex "${joined}")
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${hex})
  set_property(SOURCE src/export/html.c APPEND PROPERTY COMPILE_DEFINITIONS ${digest}=${bytes})
endfunction()

sonde_web_file(body.html WEB_BODY_SHA256 body.html)
sonde_web_file(style.css WEB_STYLE_SHA256 style.css)
sonde_web_file(guard.js WEB_GUARD_SHA256 guard.js)
sonde_web_file(script.js WEB_SCRIPT_SHA256 ${web_scripts})
# The agents have little room.
file(SIZE ${web_directory}/script.js web_script_size)
file(ARCHIVE_CREATE OUTPUT ${web_directory}/script.js.zst PATHS ${web_directory}/script.js
     FORMAT raw COMPRESSION Zstd COMPRESSION_LEVEL 9)
set_property(SOURCE src/export/html.c APPEND PROPERTY COMPILE_DEFINITIONS
             WEB_DIRECTORY="${web_directory}" WEB_SCRIPT_SIZE=${web_script_size})
