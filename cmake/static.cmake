# The agents: static builds that run on a target which has nothing installed.
if(SONDE_STATIC)
  target_compile_definitions(sonde_core PUBLIC SONDE_STATIC)
  target_compile_options(sonde_core PUBLIC -ffunction-sections -fdata-sections)
  # ARM kernels have pages of up to 64 KB.
  target_link_options(sonde PRIVATE -static -s -Wl,--gc-sections,--build-id,-z,max-page-size=65536)
else()
  foreach(arch x86_64 aarch64 arm)
    install(PROGRAMS ${PROJECT_BINARY_DIR}/static-${arch}/sonde
            DESTINATION lib/sonde/agents/${arch} OPTIONAL)
  endforeach()
endif()

# An agent crosses a slow link on its first use, so only what every sample takes is built for speed.
if(SONDE_STATIC)
  target_compile_options(sonde_core PUBLIC -Os)
  file(GLOB hot_sources CONFIGURE_DEPENDS src/base/*.c src/pipeline/*.c src/unwind/*.c
       src/engine/drainer.c src/engine/queue.c src/perf/r*.c src/profile/writer.c)
  set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -O2)
  set_property(SOURCE ${hot_sources} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endif()
