/*
 * Pinned processes that stand or fall together. The caller sleeps until all have ended, so their
 * loops need no checks on each other: if one dies, the rest are killed and the run fails.
 */
#pragma once

#include "runtime/cpus.h"

enum { MAX_CREW = 72 };

struct crew_member;
typedef void crew_job(const struct crew_member *member, const void *context);

struct crew_member {
    char name[16]; /* As errors and `ps` show it. */
    int cpu;
    int index; /* Among those with the same job, from 0. */
    crew_job *job;
};

void crew_run(const struct crew_member *members, int count, const void *context);

/* A member named for its role and its number from 1, such as "store 2". */
struct crew_member crew_numbered(const char *role, int index, int cpu, crew_job *job);
