/* The cost of first touching memory, then of dependent loads against the working set's size. */
#include "runtime/benchmark.h"
#include "runtime/clock.h"
#include "runtime/memory.h"
#include "runtime/random.h"
#include "runtime/report.h"

enum { SMALLEST_SET = 16 << 10, GROWTH = 4, LEAST_LOADS = 1 << 16, TOUCH_UNIT = 4096 };

struct line {
    _Alignas(64) struct line *next;
};

/* Lengthens one cycle through the first `from` lines to `to`, each at a random place in it. */
static void extend_cycle(struct line *lines, size_t from, size_t to, uint64_t *seed)
{
    for (size_t i = from; i < to; i++) {
        struct line *before = &lines[random_below(seed, i)];
        lines[i].next = before->next;
        before->next = &lines[i];
    }
}

/* Times whole laps. The sum, which no load waits for, proves that they passed every line. */
static double ns_per_load(const struct line *lines, size_t count)
{
    size_t laps = (LEAST_LOADS + count - 1) / count, loads = laps * count;
    const struct line *line = lines;
    uint64_t sum = 0, start = clock_ns();
    for (size_t i = 0; i < loads; i++) {
        line = line->next;
        sum += (uintptr_t)line;
    }
    uint64_t elapsed = clock_ns() - start;
    uint64_t lap_sum = count * (uintptr_t)lines + count * (count - 1) * (sizeof *lines / 2);
    if (line != lines || sum != laps * lap_sum)
        fail("the chain through %zu KiB does not pass every line once",
             count * sizeof *lines >> 10);
    return (double)elapsed / (double)loads;
}

static double best_ns_per_load(const struct line *lines, size_t count, uint64_t duration_ns)
{
    uint64_t deadline = clock_ns() + duration_ns;
    double best = ns_per_load(lines, count);
    while (clock_ns() < deadline) {
        double ns = ns_per_load(lines, count);
        best = ns < best ? ns : best;
    }
    return best;
}

static void run_latency(struct args *args)
{
    struct cpu_list cpus = args_cpus(args, "cpus", 1);
    size_t largest = args_number(args, "size", 256 << 20, SMALLEST_SET, UINT64_C(1) << 40);
    uint64_t duration_ns = args_duration(args, 100);
    struct backing backing = args_backing(args);
    args_finish(args);
    if (cpus.count > 1)
        refuse("cpus must name one CPU");

    pin_to_cpu(cpus.ids[0]);
    struct region region = region_map(largest, backing);
    uint64_t start = clock_ns();
    region_touch(&region);
    double touch_ns = (double)(clock_ns() - start) / (double)(region.bytes / TOUCH_UNIT);
    report_metric("first_touch", touch_ns, "ns/4KiB", LOWER, NULL);

    struct line *lines = region.base;
    lines[0].next = lines;
    size_t linked = 1;
    uint64_t seed = 0;
    for (size_t step = SMALLEST_SET; linked < largest / sizeof *lines; step *= GROWTH) {
        size_t bytes = step < largest ? step : largest, count = bytes / sizeof *lines;
        extend_cycle(lines, linked, count, &seed);
        linked = count;
        report_metric("load", best_ns_per_load(lines, count, duration_ns), "ns", LOWER,
                      LABELS("size=%zu", bytes));
    }
    region_report(&region);
}

BENCHMARK(latency, run_latency)
