/* A library whose one function is named by -DNAME. */
#include "reach_spin.h"

#ifndef NAME
#define NAME in_plugin
#endif

SPINNER(NAME)
