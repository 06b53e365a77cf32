# Build with Debian's cross compiler for SONDE_TRIPLET, against the packages in SONDE_SYSROOT.
# The compiler brings its own C library, so the directory is no sysroot in its sense.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SONDE_TRIPLET SONDE_SYSROOT)
set(CMAKE_SYSTEM_NAME Linux)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${SONDE_TRIPLET})
set(CMAKE_C_COMPILER ${SONDE_TRIPLET}-gcc)
set(CMAKE_C_FLAGS_INIT
    "-isystem ${SONDE_SYSROOT}/usr/include -isystem ${SONDE_SYSROOT}/usr/include/${SONDE_TRIPLET}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${SONDE_SYSROOT}/usr/lib/${SONDE_TRIPLET}")
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${SONDE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${SONDE_SYSROOT}/usr/lib/${SONDE_TRIPLET}/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
