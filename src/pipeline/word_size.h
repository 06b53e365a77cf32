/*
 * Whether a thread is a 32-bit or a 64-bit one: by the ABI that the kernel gives with its
 * registers, or else by its executable. Addresses never tell, as a 64-bit process can keep anything
 * under 4 GB.
 */
#pragma once

#include "perf/record.h"
#include "process/processes.h"

/** Call it before @p binary joins the mappings of @p process. It keeps `word_size` up to date. */
void word_size_note_binary(struct process *process, const struct binary *binary);
/** 4 or 8, or 0 if neither source says. */
uint8_t word_size_of_sample(const struct process *process, const struct record *sample);
