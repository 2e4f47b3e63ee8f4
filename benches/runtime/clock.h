/* Two clocks: the kernel's, in nanoseconds, and the processor's counter, which costs less. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_MS UINT64_C(1000000)

static inline uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* The counter, which the processor may read before earlier instructions have finished. */
static inline uint64_t clock_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return clock_ns();
#endif
}

/* The counter, read only once earlier loads have finished: for the end of an interval. */
static inline uint64_t clock_ticks_ordered(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lfence" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#endif
    return clock_ticks();
}

/* The length of a tick. The first call takes 20 ms: make it before starting threads. */
double clock_ns_per_tick(void);

/* Sleeps until clock_ns reaches `deadline`. */
void sleep_until(uint64_t deadline);
