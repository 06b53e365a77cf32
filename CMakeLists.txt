cmake_minimum_required(VERSION 3.19)
project(sonde VERSION 0.1.0 LANGUAGES C)

option(SONDE_TESTS "Build the unit tests and the benchmarks' programs" OFF)
option(SONDE_WERROR "Treat warnings as errors" OFF)
option(SONDE_STATIC "Build an agent, which needs nothing on its target" OFF)
option(SONDE_LIBRARIES_ONLY "Build only what runs in other programs, which needs libc alone" OFF)
set(SONDE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 SONDE_VERSION="${PROJECT_VERSION}")
add_compile_options(-pipe -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers)
if(SONDE_WERROR)
  add_compile_options(-Werror)
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
if(SONDE_LIBRARIES_ONLY)
  include(cmake/reach.cmake)
  return()
endif()
find_package(PkgConfig REQUIRED)

# Every layer below the command line, so that tests and benchmarks link what ships.
file(GLOB_RECURSE core_sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "^src/(cli|inprocess|engine/bpf)/")
add_library(sonde_core STATIC ${core_sources})
target_include_directories(sonde_core PUBLIC src include)

# Link pkg-config's modules into every build. Cross builds take them from
# tools/foreign/sysroot.txt.
function(sonde_libraries)
  string(MAKE_C_IDENTIFIER "LIB_${ARGV}" found)
  pkg_check_modules(${found} REQUIRED ${ARGV})
  target_include_directories(sonde_core SYSTEM PUBLIC ${${found}_INCLUDE_DIRS})
  if(SONDE_STATIC)
    target_link_libraries(sonde_core PUBLIC ${${found}_STATIC_LDFLAGS})
  else()
    target_link_libraries(sonde_core PUBLIC ${${found}_LINK_LIBRARIES})
  endif()
endfunction()

# Link modules that static builds do without. Code tells those builds by #ifdef SONDE_STATIC.
function(sonde_workstation_libraries)
  if(NOT SONDE_STATIC)
    sonde_libraries(${ARGV})
  endif()
endfunction()

# Leave the sources that match these patterns out of static builds.
function(sonde_workstation_sources)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGV})
  set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ${SONDE_STATIC})
endfunction()

sonde_libraries(libdw libelf libzstd zlib libdeflate liblzma libxxhash jansson minizip)
target_link_libraries(sonde_core PUBLIC iberty Threads::Threads m)
# The cache tells versions of the code apart by their build ids.
target_link_options(sonde_core PUBLIC -Wl,--build-id)
if(SONDE_SANITIZE)
  # Tests spend less time in most of the code than optimising it would take.
  set(level -O0)
  if(SONDE_SANITIZE MATCHES fuzzer)
    set(level -O1)
  elseif(SONDE_SANITIZE MATCHES address)
    set(hot_sources ${core_sources})
    list(FILTER hot_sources INCLUDE REGEX "^src/(base|binary|dwarf|elf|engine|perf|pipeline|unwind)/")
    set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -O1)
  endif()
  target_compile_options(sonde_core PUBLIC ${level} -g1 -fsanitize=${SONDE_SANITIZE}
                                           -fno-sanitize-recover=all)
  target_link_options(sonde_core PUBLIC -fsanitize=${SONDE_SANITIZE})
endif()

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(sonde ${cli_sources})
target_link_libraries(sonde PRIVATE sonde_core)
target_link_options(sonde PRIVATE -Wl,--as-needed)
install(TARGETS sonde)

# A fifth of the time to build. The usual build goes without, and so finds a missing include.
if(SONDE_STATIC)
  foreach(target sonde_core sonde)
    target_precompile_headers(${target} PRIVATE <errno.h> <fcntl.h> <gelf.h> <inttypes.h>
      <linux/perf_event.h> <pthread.h> <stdio.h> <stdlib.h> <string.h> <sys/stat.h> <unistd.h>)
  endforeach()
endif()

file(GLOB parts CONFIGURE_DEPENDS cmake/*.cmake)
foreach(part ${parts})
  include(${part})
endforeach()
