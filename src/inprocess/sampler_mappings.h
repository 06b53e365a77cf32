/* Sends a process's mappings to the signal engine. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** Tell the engine of the code that is mapped, if that has changed. False if it must wait. */
bool sampler_update_mappings(uintptr_t pc);
/**
 * Outside the handler: send the mappings if the loader has added any. That spares the next sample
 * its system calls, which the program may have forbidden by then.
 */
void sampler_follow_loader(void);
/** Code has been mapped there, which a stack may pass through although its leaf is known. */
void sampler_expect_code(uintptr_t address);
/** For a recorder that has had none of them. */
void sampler_forget_mappings(void);
/** In a forked child. */
void sampler_inherit_mappings(void);
