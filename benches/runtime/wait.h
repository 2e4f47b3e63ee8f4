/* Busy waits. Yielding ones let more threads than CPUs make progress, slowly. */
#pragma once

#include "args.h"

#include <sched.h>

enum wait_mode { WAIT_SPIN, WAIT_YIELD };

static inline enum wait_mode args_wait(struct args *args)
{
    return args_choice(args, "wait", "spin|yield");
}

/* One turn of a waiting loop. */
static inline void wait_once(enum wait_mode mode)
{
    if (mode == WAIT_YIELD) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
