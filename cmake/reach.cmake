# The libraries that run inside other programs. They need libc alone, so they take no sanitizer.
function(add_inprocess_library name kind)
  add_library(${name} ${kind} ${ARGN} src/inprocess/thread_timer.c)
  target_include_directories(${name} PRIVATE src PUBLIC include)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  # Handlers must not enter the loader to bind a symbol, nor be unloaded while they run.
  if(kind STREQUAL SHARED)
    target_link_options(${name} PRIVATE -Wl,-z,now,-z,nodelete,-z,defs,--build-id)
  endif()
endfunction()

# Only a shared library can stand in front of libc.
file(GLOB guard_sources CONFIGURE_DEPENDS src/inprocess/guard*.c src/inprocess/seccomp*.c)

set(reach_sources reach.c reach_bitmap.c reach_dump.c reach_modules.c reach_threads.c)
list(TRANSFORM reach_sources PREPEND src/inprocess/)
add_inprocess_library(sonde-reach-static STATIC ${reach_sources})
set_target_properties(sonde-reach-static PROPERTIES OUTPUT_NAME sonde-reach)
install(TARGETS sonde-reach-static)
install(FILES include/sonde/reach.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sonde)

file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(src/engine/preload.c PROPERTIES
                            COMPILE_DEFINITIONS LIBDIR_FROM_BINDIR="${libdir_from_bindir}")

set(reach_symbols ${PROJECT_SOURCE_DIR}/src/inprocess/reach.map)
add_inprocess_library(sonde-reach SHARED ${reach_sources} ${guard_sources}
                      src/inprocess/reach_environment.c src/inprocess/reach_guard.c)
target_link_libraries(sonde-reach PRIVATE ${CMAKE_DL_LIBS})
target_link_options(sonde-reach PRIVATE -Wl,--version-script=${reach_symbols})
set_target_properties(sonde-reach PROPERTIES SOVERSION 1 LINK_DEPENDS ${reach_symbols})
install(TARGETS sonde-reach)

# The signal engine's half in the command. It is private to this build of Sonde.
file(GLOB sampler_sources CONFIGURE_DEPENDS src/inprocess/sampler*.c)
# Sonde needs these as much as the sampler.
set(python_sources src/inprocess/python_objects.c src/inprocess/python_programs.c)
if(TARGET sonde_core)
  target_sources(sonde_core PRIVATE ${python_sources})
endif()
add_inprocess_library(sonde-sampler SHARED ${sampler_sources} ${guard_sources} ${python_sources})
target_link_libraries(sonde-sampler PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS sonde-sampler DESTINATION ${CMAKE_INSTALL_LIBDIR}/sonde)

# The same in front of the allocator, for --heap. Exceptions and the unwinder pass through it.
file(GLOB heap_sources CONFIGURE_DEPENDS src/inprocess/heap*.c)
add_inprocess_library(sonde-heap SHARED ${heap_sources} ${sampler_sources} ${guard_sources}
                      ${python_sources})
target_compile_options(sonde-heap PRIVATE -fasynchronous-unwind-tables -ftls-model=initial-exec)
target_link_options(sonde-heap PRIVATE -static-libgcc) # ARM's tables refer to it.
target_link_libraries(sonde-heap PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS sonde-heap DESTINATION ${CMAKE_INSTALL_LIBDIR}/sonde)
if(SONDE_STATIC)
  target_link_options(sonde-heap PRIVATE -s)
  add_dependencies(sonde_core sonde-heap)
  set(heap_library ${PROJECT_BINARY_DIR}/libsonde-heap.so)
  set_source_files_properties(src/engine/embedded_library.c PROPERTIES
                              COMPILE_DEFINITIONS HEAP_LIBRARY_FILE="${heap_library}"
                              OBJECT_DEPENDS ${heap_library} SKIP_PRECOMPILE_HEADERS ON)
endif()
