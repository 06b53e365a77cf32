/* The runtimes whose frames Sonde reads. */
#pragma once

#include "runtime/runtime_reader.h"

/** Ends in NULL. */
extern const struct runtime_reader *const runtime_readers[];
