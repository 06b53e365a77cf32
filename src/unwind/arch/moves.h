/* Each CPU's `decode_move`: the instructions by which an address can reach the stack pointer. */
#pragma once

#include "unwind/arch.h"

bool moves_decode_x86_64(struct span code, uint64_t address, struct register_move *move);
bool moves_decode_i386(struct span code, uint64_t address, struct register_move *move);
bool moves_decode_aarch64(struct span code, uint64_t address, struct register_move *move);
bool moves_decode_arm(struct span code, uint64_t address, struct register_move *move);
