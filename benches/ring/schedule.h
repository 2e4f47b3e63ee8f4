/* Evenly spaced send times. They are fixed at the start, so a late send delays no later one. */
#pragma once

#include "runtime/clock.h"
#include "runtime/wait.h"

struct schedule {
    uint64_t start; /* In ticks, as is the interval. */
    double interval;
};

static inline uint64_t ticks_in_ns(uint64_t ns)
{
    return (uint64_t)((double)ns / clock_ns_per_tick());
}

static inline double seconds_in_ticks(uint64_t ticks)
{
    return (double)ticks * clock_ns_per_tick() / (double)NS_PER_SECOND;
}

static inline struct schedule schedule_from_now(double per_second)
{
    double interval = 1 / (per_second * seconds_in_ticks(1));
    return (struct schedule){clock_ticks(), interval};
}

/* When message `number`, counted from 1, is to be sent. */
static inline uint64_t schedule_time(const struct schedule *schedule, uint64_t number)
{
    return schedule->start + (uint64_t)((double)number * schedule->interval);
}

/* How many messages should have been sent by `now`. */
static inline uint64_t schedule_due(const struct schedule *schedule, uint64_t now)
{
    return (uint64_t)((double)(now - schedule->start) / schedule->interval);
}

/* A turn of a timed loop, where a pause instruction would add to the delay being measured. */
static inline void yield_if_asked(enum wait_mode wait)
{
    if (wait == WAIT_YIELD)
        wait_once(wait);
}
