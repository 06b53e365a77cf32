# The eBPF programs, embedded as light skeletons: the kernel relocates them, and only libbpf's
# headers are needed. Without the tools, Sonde is built without them.
find_program(BPF_CLANG clang NO_CMAKE_FIND_ROOT_PATH)
find_program(BPFTOOL bpftool PATHS /usr/sbin /sbin NO_CMAKE_FIND_ROOT_PATH)
find_path(BPF_HEADERS bpf/skel_internal.h PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  return()
endif()
if(NOT BPF_CLANG OR NOT BPFTOOL OR NOT BPF_HEADERS)
  message(STATUS "Building without eBPF, which needs clang, bpftool and libbpf's headers")
  return()
endif()

set(bpf_source ${PROJECT_SOURCE_DIR}/src/engine/bpf)
set(bpf_build ${PROJECT_BINARY_DIR}/bpf)
# A cross build must see none of this machine's other headers.
file(MAKE_DIRECTORY ${bpf_build})
file(CREATE_LINK ${BPF_HEADERS}/bpf ${bpf_build}/bpf SYMBOLIC)
list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE bpf_includes)
file(GLOB bpf_headers CONFIGURE_DEPENDS ${bpf_source}/*.h)
foreach(name stack_copy waits signals)
  add_custom_command(
    OUTPUT ${bpf_build}/${name}.skel.h
    COMMAND ${BPF_CLANG} -target bpf -O2 -g -Wall -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -I.
            ${bpf_includes} -c ${bpf_source}/${name}.bpf.c -o ${name}.o
    COMMAND ${BPFTOOL} gen skeleton --use-loader ${name}.o name ${name}_bpf > ${name}.skel.h
    DEPENDS ${bpf_source}/${name}.bpf.c ${bpf_headers}
    WORKING_DIRECTORY ${bpf_build}
    VERBATIM)
  target_sources(sonde_core PRIVATE ${bpf_build}/${name}.skel.h)
endforeach()
target_include_directories(sonde_core SYSTEM PRIVATE ${bpf_build})
set_property(SOURCE src/engine/bpf_stacks.c src/engine/bpf_waits.c APPEND
             PROPERTY COMPILE_DEFINITIONS SONDE_BPF)
# An agent has no sampler to signal.
if(NOT SONDE_STATIC)
  set_property(SOURCE src/engine/bpf_signals.c APPEND PROPERTY COMPILE_DEFINITIONS SONDE_BPF)
endif()
