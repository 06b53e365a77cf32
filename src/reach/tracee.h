/* A thread that is stopped under ptrace, and what differs between CPUs about it. */
#pragma once

#include "base/cursor.h"

#include <signal.h>

enum { TRAP_MAX_BYTES = 4 };

/** The breakpoint instruction for programs of @p machine; empty where they cannot be traced. */
struct span trap_instruction(uint16_t machine);
/** If a breakpoint instruction raised @p info, give that instruction's address. */
bool tracee_trap_address(pid_t tid, const siginfo_t *info, uint64_t *address);
bool tracee_set_pc(pid_t tid, uint64_t address);
/** Return from the function whose first instruction is next. */
bool tracee_return(pid_t tid, int memory_fd, size_t word_size);
/** Its memory until the next exec, or -1. Unlike ptrace, this outlasts PR_SET_DUMPABLE. */
int tracee_open_memory(pid_t tid);
/** A number from /proc/TID/status, such as "Tgid", or 0. */
uint64_t tracee_status_number(pid_t tid, const char *field, int base);
void tracee_unblock(pid_t tid, int signal);
/** Whether the thread has run into a breakpoint that it has yet to report. */
bool tracee_has_pending_trap(pid_t tid);
