/* What differs between CPUs in a signal handler. */
#pragma once

#include <elf.h>
#include <stdint.h>
#include <ucontext.h>

/* Instructions start at multiples of 1 << INSTRUCTION_SHIFT. */
#if defined(__x86_64__)
enum { NATIVE_MACHINE = EM_X86_64, INSTRUCTION_SHIFT = 0 };
#define CONTEXT_PC(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define CONTEXT_SP(context) ((context)->uc_mcontext.gregs[REG_RSP])
#elif defined(__i386__)
enum { NATIVE_MACHINE = EM_386, INSTRUCTION_SHIFT = 0 };
#define CONTEXT_PC(context) ((context)->uc_mcontext.gregs[REG_EIP])
#define CONTEXT_SP(context) ((context)->uc_mcontext.gregs[REG_ESP])
#elif defined(__aarch64__)
enum { NATIVE_MACHINE = EM_AARCH64, INSTRUCTION_SHIFT = 2 };
#define CONTEXT_PC(context) ((context)->uc_mcontext.pc)
#define CONTEXT_SP(context) ((context)->uc_mcontext.sp)
#elif defined(__arm__)
enum { NATIVE_MACHINE = EM_ARM, INSTRUCTION_SHIFT = 1 };
#define CONTEXT_PC(context) ((context)->uc_mcontext.arm_pc)
#define CONTEXT_SP(context) ((context)->uc_mcontext.arm_sp)
#else
#error "the in-process libraries support x86-64, i386, aarch64 and arm"
#endif
