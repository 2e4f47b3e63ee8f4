/* Run on the host: the rate of its time stamp counter, which emulated guests share and cannot
 * measure well. */
#include "agent.h"

#include <unistd.h>

#ifdef __x86_64__
#define TRIES 1000
#define SPAN_MICROSECONDS 50000

struct moment {
    double seconds;
    unsigned long long ticks;
};

/* Of many readings, the one least disturbed. */
static struct moment moment_now(void)
{
    struct moment best = {0};
    unsigned long long narrowest = -1ULL;

    for (int i = 0; i < TRIES; i++) {
        unsigned long long before = __builtin_ia32_rdtsc();
        double seconds = seconds_now();
        unsigned long long width = __builtin_ia32_rdtsc() - before;

        if (width < narrowest) {
            narrowest = width;
            best = (struct moment){seconds, before + width / 2};
        }
    }
    return best;
}

int print_tsc_khz(void)
{
    struct moment start = moment_now();

    usleep(SPAN_MICROSECONDS);
    struct moment end = moment_now();

    printf("%.0f\n", (double)(end.ticks - start.ticks) / (end.seconds - start.seconds) / 1000);
    return 0;
}
#else
int print_tsc_khz(void)
{
    fputs("only x86-64 has a time stamp counter\n", stderr);
    return 2;
}
#endif
