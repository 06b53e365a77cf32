# One program holds every fuzz target. libFuzzer drives it in the tree of `make fuzz`, and
# fuzz/replay.c in those of the tests.
if(SONDE_TESTS OR SONDE_SANITIZE MATCHES fuzzer)
  add_library(sonde_main OBJECT src/cli/main.c)
  target_link_libraries(sonde_main PRIVATE sonde_core)
  target_compile_definitions(sonde_main PRIVATE main=sonde_main)
  target_compile_options(sonde_main PRIVATE -Wno-missing-prototypes)
  set_target_properties(sonde_main PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
  add_executable(sonde-fuzz ${fuzz_sources}
                 "$<FILTER:$<TARGET_OBJECTS:sonde>,EXCLUDE,/main\\.c\\.o$>")
  target_link_libraries(sonde-fuzz PRIVATE sonde_main sonde_core)
  target_link_options(sonde-fuzz PRIVATE -Wl,--wrap=session_create)
  if(SONDE_SANITIZE MATCHES fuzzer)
    set_source_files_properties(fuzz/replay.c PROPERTIES HEADER_FILE_ONLY ON)
    target_link_options(sonde-fuzz PRIVATE -fsanitize=fuzzer)
  endif()
endif()

if(SONDE_SANITIZE STREQUAL thread)
  target_sources(sonde PRIVATE tests/tsan_semaphore.c)
  target_link_options(sonde PRIVATE -Wl,--wrap=sem_clockwait)
endif()
