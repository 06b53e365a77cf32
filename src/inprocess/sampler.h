/* Joins a process and each of its threads to the channel, and samples their CPU time. */
#pragma once

/** Join, unless that has been tried. Any constructor may call it, and the library's own does. */
void sampler_attach(void);
