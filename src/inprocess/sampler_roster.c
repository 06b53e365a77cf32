#include "inprocess/sampler_roster.h"

#include "inprocess/interpose.h"
#include "inprocess/sampler_writer.h"

EXPORTED atomic_uint sonde_sampler_roster[SAMPLER_ROSTER_ENTRIES];

atomic_uint *sampler_roster_join(uint32_t key)
{
    uint32_t tid = sampler_thread_id();
    atomic_uint *entry = &sonde_sampler_roster[tid % SAMPLER_ROSTER_ENTRIES];
    return atomic_compare_exchange_strong(entry, &(unsigned){0}, key ^ tid) ? entry : NULL;
}

void sampler_roster_leave(atomic_uint *entry)
{
    if (entry)
        *entry = 0;
}

void sampler_roster_clear(void)
{
    for (size_t i = 0; i < SAMPLER_ROSTER_ENTRIES; i++)
        if (sonde_sampler_roster[i])
            sonde_sampler_roster[i] = 0;
}
