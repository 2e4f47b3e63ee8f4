#include "clock.h"

#include "report.h"

#include <errno.h>

struct instant {
    uint64_t ns, ticks;
};

/* Reads both clocks at once, keeping the attempt that was least interrupted. */
static struct instant read_both(void)
{
    struct instant best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 32; attempt++) {
        uint64_t before = clock_ticks_ordered();
        uint64_t ns = clock_ns();
        uint64_t width = clock_ticks_ordered() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct instant){ns, before + width / 2};
        }
    }
    return best;
}

double clock_ns_per_tick(void)
{
    static double ns_per_tick;
    if (ns_per_tick == 0) {
        struct instant start = read_both();
        sleep_until(start.ns + 20 * NS_PER_MS);
        struct instant end = read_both();
        if (end.ticks <= start.ticks)
            fail("the processor's counter does not advance");
        ns_per_tick = (double)(end.ns - start.ns) / (double)(end.ticks - start.ticks);
    }
    return ns_per_tick;
}

void sleep_until(uint64_t deadline)
{
    struct timespec until = {deadline / NS_PER_SECOND, deadline % NS_PER_SECOND};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
