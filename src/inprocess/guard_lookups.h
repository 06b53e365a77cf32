/*
 * A function that is looked up in libc's own handle, as by Python's ctypes.CDLL("libc.so.6"), or by
 * a library that was loaded with RTLD_DEEPBIND, is libc's whatever stands in front of it.
 */
#pragma once

/**
 * If @p original is libc's function @p name, have all later lookups find @p replacement, by a
 * change of this process's copy of libc's symbol table. At start-up, once @p original is kept.
 */
void guard_redirect_lookups(const char *name, const void *original, const void *replacement);
