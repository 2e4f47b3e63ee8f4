/* A team of pinned threads, one for each entry of a CPU list. */
#pragma once

#include "cpus.h"
#include "wait.h"

#include <stdatomic.h>
#include <stddef.h>

/* Holds no pointers, so processes can share one. Zeroed memory is a valid start. */
struct barrier {
    PRIVATE_LINE atomic_uint arrived;
    PRIVATE_LINE atomic_uint generation;
};

void barrier_wait(struct barrier *barrier, unsigned parties, enum wait_mode wait);

struct worker {
    int index, count, cpu;
    enum wait_mode wait;
    struct barrier *barrier;
};

typedef void team_work(const struct worker *worker, void *context);

/* Runs `work` on every CPU once all are pinned, and returns when all have finished. */
void team_run(const struct cpu_list *cpus, enum wait_mode wait, team_work *work, void *context);

void team_barrier(const struct worker *worker);

struct span {
    size_t begin, end;
};

/* This worker's even share of `total` items. */
static inline struct span team_share(const struct worker *worker, size_t total)
{
    return (struct span){total * worker->index / worker->count,
                         total * (worker->index + 1) / worker->count};
}
