/* HotSpot: every frame is in the sample's copy of the stack, and the code cache says what it is. */
#pragma once

#include "runtime/runtime_reader.h"

extern const struct runtime_reader jvm_reader;
