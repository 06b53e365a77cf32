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

# An agent crosses a slow link on its first use. What no sample passes through is built for size.
if(SONDE_STATIC)
  file(GLOB_RECURSE cold_sources CONFIGURE_DEPENDS src/cli/*.c src/config/*.c src/daemon/*.c
       src/export/*.c src/fleet/*.c src/import/*.c src/remote/*.c src/report/*.c src/symfs/*.c)
  set_property(SOURCE ${cold_sources} APPEND PROPERTY COMPILE_OPTIONS -Os)
  set_property(SOURCE ${cold_sources} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endif()
