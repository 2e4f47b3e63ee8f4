/* Lists of CPUs, and pinning to one. */
#pragma once

#include <stdint.h>

enum { MAX_CPUS = 8192 };

/* Two cache lines, because processors fetch lines in pairs. */
#define PRIVATE_LINE _Alignas(128)

struct cpu_list {
    int count;
    uint16_t ids[MAX_CPUS];
};

/* Pins the calling thread, or fails the run. */
void pin_to_cpu(int cpu);
