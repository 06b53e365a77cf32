/* Steps through V8's frames. All of its code keeps the frame pointer, or leaves the caller's. */
#pragma once

#include "runtime/runtime_reader.h"

extern const struct runtime_reader v8_reader;
