/*
 * Pinned processes that stand or fall together. The caller sleeps until all have ended, so their
 * loops need no checks on each other: if one dies, the rest are killed and the run fails.
 */
#pragma once

#include "runtime/cpus.h"

enum { MAX_CREW = 72 };

struct crew_member {
    char name[16]; /* As errors and `ps` show it. */
    int cpu;
    int index; /* Among those with the same job, from 0. */
    void (*job)(const struct crew_member *, const void *context);
};

void crew_run(const struct crew_member *members, int count, const void *context);
