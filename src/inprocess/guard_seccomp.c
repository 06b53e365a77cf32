#include "inprocess/guard_seccomp.h"

#include "inprocess/guard.h"
#include "inprocess/guard_altstack.h"
#include "inprocess/guard_lookups.h"
#include "inprocess/interpose.h"
#include "inprocess/seccomp_count.h"
#include "inprocess/seccomp_filter.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* From linux/seccomp.h. prctl() and seccomp() number the modes differently. */
enum { MODE_STRICT = 1, MODE_FILTER = 2, SET_MODE_STRICT = 0, SET_MODE_FILTER = 1 };

enum request { REQUEST_OTHER, REQUEST_RENAME, REQUEST_HARMLESS_FILTER, REQUEST_SANDBOX };

static char *trusted_digits;
static unsigned trusted_count;
static bool began_in_sandbox;

DEFINE_NEXT(prctl)
DEFINE_NEXT(syscall)

bool guard_trusts_filters(char *digits)
{
    trusted_count = strtoul(digits, NULL, 10);
    trusted_digits = strspn(digits, "0123456789") == SECCOMP_COUNT_DIGITS ? digits : NULL;
    began_in_sandbox = seccomp_count_filters() > trusted_count;
    return !began_in_sandbox;
}

/* The mode tells only whether there is any filter. To count them takes calls that more forbid. */
bool guard_knows_all_filters(void)
{
    if (began_in_sandbox || guard_has_seen_hazard())
        return false;
    int saved_errno = errno, cancel_state;
    int mode = next_prctl()(PR_GET_SECCOMP, 0L, 0L, 0L, 0L);
    bool knows_all = mode == 0 || (mode < 0 && errno == EINVAL);
    if (!knows_all && trusted_count) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        unsigned count = seccomp_count_filters();
        pthread_setcancelstate(cancel_state, NULL);
        knows_all = count && count <= trusted_count;
    }
    errno = saved_errno;
    return knows_all;
}

static void set_trusted_count(unsigned count)
{
    char text[16];
    snprintf(text, sizeof text, SECCOMP_COUNT_FORMAT, trusted_count);
    /* A program that sets its title has put other bytes there. */
    if (!trusted_digits || strncmp(trusted_digits, text, SECCOMP_COUNT_DIGITS) != 0)
        return;
    trusted_count = count;
    snprintf(text, sizeof text, SECCOMP_COUNT_FORMAT, count);
    memcpy(trusted_digits, text, SECCOMP_COUNT_DIGITS);
}

/* Libraries ask what the kernel supports with requests that must fail, such as a null filter. */
static enum request request_of_filter(long program)
{
    if (!program)
        return REQUEST_OTHER;
    return seccomp_filter_is_harmless((const void *)program) ? REQUEST_HARMLESS_FILTER
                                                             : REQUEST_SANDBOX;
}

static enum request request_of_prctl(int option, long mode, long program)
{
    if (option == PR_SET_SECCOMP && mode == MODE_FILTER)
        return request_of_filter(program);
    if (option == PR_SET_SECCOMP && mode == MODE_STRICT)
        return REQUEST_SANDBOX;
    return option == PR_SET_NAME ? REQUEST_RENAME : REQUEST_OTHER;
}

static enum request request_of_seccomp(unsigned operation, unsigned flags, long program)
{
    if (operation == SET_MODE_FILTER)
        return request_of_filter(program);
    return operation == SET_MODE_STRICT && !flags ? REQUEST_SANDBOX : REQUEST_OTHER;
}

static void prepare(enum request request)
{
    if (request != REQUEST_SANDBOX)
        return;
    set_trusted_count(0);
    trusted_digits = NULL;
    guard_notify(GUARD_BEFORE_SANDBOX);
}

static long finish(enum request request, long result)
{
    if (result == 0 && request == REQUEST_RENAME)
        guard_notify(GUARD_AFTER_RENAME);
    if (result == 0 && request == REQUEST_HARMLESS_FILTER)
        set_trusted_count(trusted_count + 1);
    return result;
}

/* On all our CPUs, variable arguments of a word each are passed as fixed ones are. */
static int guarded_prctl(int option, long a, long b, long c, long d)
{
    enum request request = request_of_prctl(option, a, b);
    prepare(request);
    return finish(request, next_prctl()(option, a, b, c, d));
}

static long guarded_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_sigaltstack)
        return guard_sigaltstack((const stack_t *)a, (stack_t *)b);
    enum request request = number == SYS_seccomp ? request_of_seccomp(a, b, c)
                           : number == SYS_prctl ? request_of_prctl(a, b, c)
                                                 : REQUEST_OTHER;
    /* A tail call, which appears in no stack. */
    if (request == REQUEST_OTHER)
        return next_syscall()(number, a, b, c, d, e, f);
    prepare(request);
    return finish(request, next_syscall()(number, a, b, c, d, e, f));
}

INTERPOSE(int, prctl, int option, long a, long b, long c, long d)
{
    return guarded_prctl(option, a, b, c, d);
}

INTERPOSE(long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
    return guarded_syscall(number, a, b, c, d, e, f);
}

/* Not to the exported names, which may be those of a wrapper that looks for libc's in that way. */
void guard_redirect_sandbox_calls(void)
{
    guard_redirect_lookups("prctl", (const void *)next_prctl(), (const void *)guarded_prctl);
    guard_redirect_lookups("syscall", (const void *)next_syscall(), (const void *)guarded_syscall);
}
