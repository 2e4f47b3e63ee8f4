#include "team.h"

#include "memory.h"
#include "report.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

struct member {
    struct worker worker;
    team_work *work;
    void *context;
    pthread_t thread;
};

void barrier_wait(struct barrier *barrier, unsigned parties, enum wait_mode wait)
{
    unsigned generation = atomic_load_explicit(&barrier->generation, memory_order_acquire);
    if (atomic_fetch_add_explicit(&barrier->arrived, 1, memory_order_acq_rel) + 1 == parties) {
        atomic_store_explicit(&barrier->arrived, 0, memory_order_relaxed);
        atomic_store_explicit(&barrier->generation, generation + 1, memory_order_release);
        return;
    }
    while (atomic_load_explicit(&barrier->generation, memory_order_acquire) == generation)
        wait_once(wait);
}

void team_barrier(const struct worker *worker)
{
    barrier_wait(worker->barrier, worker->count, worker->wait);
}

static void *run_member(void *argument)
{
    const struct member *member = argument;
    const struct worker *worker = &member->worker;
    pin_to_cpu(worker->cpu);
    /* Yields, because threads that are not pinned yet may be queued on this CPU. */
    barrier_wait(worker->barrier, worker->count, WAIT_YIELD);
    member->work(worker, member->context);
    return NULL;
}

void team_run(const struct cpu_list *cpus, enum wait_mode wait, team_work *work, void *context)
{
    struct barrier barrier = {0};
    struct member *members = allocate(cpus->count, sizeof *members);
    for (int i = 0; i < cpus->count; i++) {
        members[i].worker = (struct worker){i, cpus->count, cpus->ids[i], wait, &barrier};
        members[i].work = work;
        members[i].context = context;
        errno = pthread_create(&members[i].thread, NULL, run_member, &members[i]);
        if (errno)
            fail_errno("cannot start thread %d of %d", i + 1, cpus->count);
    }
    for (int i = 0; i < cpus->count; i++)
        pthread_join(members[i].thread, NULL);
    free(members);
}
