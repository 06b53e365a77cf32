/* Tells where the compilers of ART, Android's runtime, put their code. It keeps no frame pointer.
 */
#pragma once

#include "binary/binary.h"

bool art_code_is_jit_cache(const struct binary *binary);
/** Whether it is an OAT file: code that was compiled ahead of time. */
bool art_code_is_oat(const struct binary *binary);
/** Either, by the path alone, for a reader of a recording. */
bool art_code_has_path(const char *path);
