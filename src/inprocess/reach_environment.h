/* The variables from which the shared library starts itself. */
#pragma once

#define REACH_LIBRARY "libsonde-reach.so"

#define REACH_DIR_VARIABLE "SONDE_REACH_DIR"
#define REACH_INTERVAL_VARIABLE "SONDE_REACH_INTERVAL_US"
#define REACH_DUMP_PERIOD_VARIABLE "SONDE_REACH_DUMP_PERIOD_MS"
#define REACH_SIGNAL_VARIABLE "SONDE_REACH_SIGNAL"
