#include "cpus.h"

#include "report.h"

#include <sched.h>

void pin_to_cpu(int cpu)
{
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    CPU_ZERO_S(sizeof mask, mask);
    CPU_SET_S(cpu, sizeof mask, mask);
    if (sched_setaffinity(0, sizeof mask, mask) != 0)
        fail_errno("cannot run on CPU %d, which may be offline or outside this cpuset", cpu);
}
