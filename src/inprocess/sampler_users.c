/*
 * A server's worker that gives up root must not go on reading its parent's stacks. So where nobody
 * has asked for the library, a process leaves the channel when it becomes another user for good.
 */
#include "inprocess/interpose.h"
#include "inprocess/sampler.h"

#include <errno.h>
#include <unistd.h>

DEFINE_NEXT(setuid)
DEFINE_NEXT(setreuid)
DEFINE_NEXT(setresuid)

static int follow_change(int result)
{
    int saved_errno = errno;
    if (result == 0)
        sampler_follow_user();
    errno = saved_errno;
    return result;
}

INTERPOSE(int, setuid, uid_t uid)
{
    return follow_change(next_setuid()(uid));
}

INTERPOSE(int, setreuid, uid_t real, uid_t effective)
{
    return follow_change(next_setreuid()(real, effective));
}

INTERPOSE(int, setresuid, uid_t real, uid_t effective, uid_t saved)
{
    return follow_change(next_setresuid()(real, effective, saved));
}
