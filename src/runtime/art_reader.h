/* ART, Android's runtime, from Android 9 on: by the lists and tables that it keeps for debuggers.
 */
#pragma once

#include "runtime/runtime_reader.h"

extern const struct runtime_reader art_reader;
