/* What the NAS-style kernels share: their setting, memory, sums, clock and check. */
#pragma once

#include "runtime/memory.h"
#include "runtime/team.h"

enum problem_class { CLASS_S, CLASS_W, CLASS_A, CLASS_B, CLASS_C, CLASS_D, CLASSES };

struct partial_sum {
    PRIVATE_LINE double values[2]; /* Used in turn, so that one barrier serves each sum. */
    unsigned turn;
};

struct kernel_run {
    enum problem_class class;
    struct cpu_list cpus;
    enum wait_mode wait;
    struct backing backing;
    struct region memory;
    size_t memory_used;
    struct partial_sum *partials; /* One for each worker. */
    uint64_t start_ns, end_ns;
};

/* Each verifies its result, and returns its operations as the specification counts them. */
double run_ep(struct kernel_run *run);
double run_cg(struct kernel_run *run);
double run_mg(struct kernel_run *run);

/* Maps one untouched region for `arrays` arrays of `bytes` in all, which take_array hands out. */
void reserve_arrays(struct kernel_run *run, size_t bytes, size_t arrays);
void *take_array(struct kernel_run *run, size_t count, size_t size);

/* These three are barriers, which every worker must reach. */
double team_sum(const struct kernel_run *run, const struct worker *worker, double part);
void start_clock(struct kernel_run *run, const struct worker *worker);
void stop_clock(struct kernel_run *run, const struct worker *worker);

/* Fails the run unless the relative error is within `tolerance`. */
void verify(const char *name, double value, double expected, double tolerance);
