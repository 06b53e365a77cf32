#include "inprocess/seccomp_filter.h"

#include "inprocess/machine.h"

#include <stddef.h>
#include <sys/syscall.h>

/* From linux/filter.h, linux/seccomp.h and linux/audit.h, which a C library need not bring along.
 */
struct instruction {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t constant;
};

struct program {
    unsigned short length;
    const struct instruction *instructions;
};

enum { MAX_INSTRUCTIONS = 4096, MAX_SYSTEM_CALL = 511 };
enum { CLASS_MASK = 7, CLASS_JUMP = 5, CLASS_RETURN = 6 };
enum { LOAD_WORD = 0x20, RETURN_CONSTANT = 0x06, JUMP_ALWAYS = 0x05 };
enum { JUMP_EQUAL = 0x15, JUMP_ABOVE = 0x25, JUMP_AT_LEAST = 0x35, JUMP_ANY_BIT = 0x45 };
enum { OFFSET_OF_NUMBER = 0, OFFSET_OF_ARCH = 4 };
enum { ACTION_ERRNO = 0x0005, ACTION_LOG = 0x7ffc, ACTION_ALLOW = 0x7fff };
#define NATIVE_ARCH (NATIVE_MACHINE | 0x40000000U | (sizeof(long) == 8 ? 0x80000000U : 0))

/* What the accumulator holds at an instruction, on all paths to it. */
enum content { UNREACHED = 0, NUMBER = 1, ARCH = 2, UNKNOWN = NUMBER | ARCH };
enum outcome { ALLOWED, FAILS, FATAL };

static enum outcome outcome_of_return(struct instruction at)
{
    uint32_t action = at.constant >> 16;
    if (at.code != RETURN_CONSTANT)
        return FATAL;
    if (action == ACTION_ALLOW || action == ACTION_LOG)
        return ALLOWED;
    return action == ACTION_ERRNO ? FAILS : FATAL;
}

static bool may_test_as(struct instruction at, enum content content, uint32_t number, bool result)
{
    uint32_t value = content == NUMBER ? number : NATIVE_ARCH;
    switch (content == UNKNOWN ? 0 : at.code) {
    case JUMP_EQUAL:
        return (value == at.constant) == result;
    case JUMP_ABOVE:
        return (value > at.constant) == result;
    case JUMP_AT_LEAST:
        return (value >= at.constant) == result;
    case JUMP_ANY_BIT:
        return ((value & at.constant) != 0) == result;
    default:
        return true;
    }
}

static enum content content_after(struct instruction at)
{
    if (at.code == LOAD_WORD && at.constant == OFFSET_OF_NUMBER)
        return NUMBER;
    return at.code == LOAD_WORD && at.constant == OFFSET_OF_ARCH ? ARCH : UNKNOWN;
}

static void reach(uint8_t *contents, uint64_t index, enum content content)
{
    if (index < MAX_INSTRUCTIONS)
        contents[index] |= content;
}

/* Jumps only go forward, so one pass follows every path. */
static enum outcome worst_outcome(const struct program *program, uint32_t number)
{
    uint8_t contents[MAX_INSTRUCTIONS] = {UNKNOWN};
    enum outcome worst = ALLOWED;
    for (uint64_t i = 0; i < program->length; i++) {
        struct instruction at = program->instructions[i];
        enum content content = contents[i];
        if (content == UNREACHED)
            continue;
        if ((at.code & CLASS_MASK) == CLASS_RETURN) {
            worst = outcome_of_return(at) > worst ? outcome_of_return(at) : worst;
        } else if ((at.code & CLASS_MASK) != CLASS_JUMP) {
            reach(contents, i + 1, content_after(at));
        } else if (at.code == JUMP_ALWAYS) {
            reach(contents, i + 1 + at.constant, content);
        } else {
            if (may_test_as(at, content, number, true))
                reach(contents, i + 1 + at.if_true, content);
            if (may_test_as(at, content, number, false))
                reach(contents, i + 1 + at.if_false, content);
        }
    }
    return worst;
}

/* Which calls libc makes for the library depends on its version, so none may be fatal. */
bool seccomp_filter_is_harmless(const void *program)
{
    static const uint32_t needed[] = {SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_rt_sigaction,
                                      SYS_timer_delete, SYS_getpid,         SYS_futex};
    if (((const struct program *)program)->length > MAX_INSTRUCTIONS)
        return false;
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (worst_outcome(program, needed[i]) != ALLOWED)
            return false;
    for (uint32_t number = 0; number <= MAX_SYSTEM_CALL; number++)
        if (worst_outcome(program, number) == FATAL)
            return false;
    return true;
}
