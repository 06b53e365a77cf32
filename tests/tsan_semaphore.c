/* The TSan of Clang 14 knows sem_post() but not sem_clockwait(), and would see races across it. */
#include <sanitizer/tsan_interface.h>
#include <semaphore.h>
#include <time.h>

int __real_sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *end);
int __wrap_sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *end);

int __wrap_sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *end)
{
    int result = __real_sem_clockwait(semaphore, clock, end);
    if (result == 0)
        __tsan_acquire(semaphore);
    return result;
}
