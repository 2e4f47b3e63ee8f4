/* STREAM-like memory bandwidth: the best or mean pass but the first, with every element checked. */
#include "kernels.h"

#include "runtime/benchmark.h"
#include "runtime/clock.h"
#include "runtime/memory.h"
#include "runtime/report.h"
#include "runtime/team.h"

enum { A, B, C, ARRAYS };

/* Starting values repeat with this prime period, so that a misplaced element is a wrong one. */
enum { PERIOD = 509 };

/* Values grow 15 times in each pass, and must stay finite. */
enum { MAX_PASSES = 200 };

static const struct step {
    const char *name;
    int out, x, y;
    int counted_bytes;
} steps[OPERATIONS] = {
    [COPY] = {"copy", C, A, A, 16},
    [SCALE] = {"scale", B, C, C, 16},
    [ADD] = {"add", C, A, B, 24},
    [TRIAD] = {"triad", A, B, C, 24},
};

struct stream {
    kernel *const *kernels;
    double *arrays[ARRAYS];
    size_t elements;
    int passes;
    double expected[ARRAYS][PERIOD];
    uint64_t best_ns[OPERATIONS], total_ns[OPERATIONS];
};

static double starting_value(size_t index)
{
    return 1 + (double)(index % PERIOD) / 512;
}

static void work_out_expected(struct stream *stream)
{
    for (size_t i = 0; i < PERIOD; i++) {
        double a = starting_value(i), b = 0, c = 0;
        for (int pass = 0; pass < stream->passes; pass++) {
            b = STREAM_SCALAR * a;
            c = a + b;
            a = b + STREAM_SCALAR * c;
        }
        stream->expected[A][i] = a;
        stream->expected[B][i] = b;
        stream->expected[C][i] = c;
    }
}

static void fill(const struct stream *stream, struct span part)
{
    for (size_t i = part.begin; i < part.end; i++) {
        stream->arrays[A][i] = starting_value(i);
        stream->arrays[B][i] = stream->arrays[C][i] = 0;
    }
}

static void check(const struct stream *stream, struct span part)
{
    for (int array = 0; array < ARRAYS; array++) {
        size_t phase = part.begin % PERIOD;
        for (size_t i = part.begin; i < part.end; i++) {
            double found = stream->arrays[array][i], expected = stream->expected[array][phase];
            if (found != expected)
                fail("element %zu of array %c is %.17g, not %.17g", i, 'a' + array, found,
                     expected);
            phase = phase + 1 == PERIOD ? 0 : phase + 1;
        }
    }
}

/* The clock starts before any thread does, and stops after the slowest. */
static uint64_t time_step(const struct worker *worker, const struct stream *stream,
                          enum operation operation, struct span part)
{
    const struct step *step = &steps[operation];
    uint64_t start = clock_ns();
    team_barrier(worker);
    stream->kernels[operation](stream->arrays[step->out] + part.begin,
                               stream->arrays[step->x] + part.begin,
                               stream->arrays[step->y] + part.begin, part.end - part.begin);
    team_barrier(worker);
    return clock_ns() - start;
}

static void run_part(const struct worker *worker, void *context)
{
    struct stream *stream = context;
    struct span blocks = team_share(worker, stream->elements / STREAM_BLOCK);
    struct span part = {blocks.begin * STREAM_BLOCK, blocks.end * STREAM_BLOCK};
    fill(stream, part);
    for (int pass = 0; pass < stream->passes; pass++) {
        for (enum operation operation = 0; operation < OPERATIONS; operation++) {
            uint64_t ns = time_step(worker, stream, operation, part);
            if (worker->index != 0 || pass == 0)
                continue;
            stream->total_ns[operation] += ns;
            if (pass == 1 || ns < stream->best_ns[operation])
                stream->best_ns[operation] = ns;
        }
    }
    check(stream, part);
}

static void run_stream(struct args *args)
{
    struct cpu_list cpus = args_cpus(args, "cpus", 1);
    size_t bytes = args_number(args, "size", 128 << 20, 1 << 20, UINT64_C(1) << 40);
    const struct kernel_set *set = choose_kernels(args_text(args, "vector", "auto"));
    struct stream stream = {
        .kernels = args_choice(args, "stores", "normal|nt") ? set->non_temporal : set->normal,
        .elements = bytes / sizeof(double) / STREAM_BLOCK * STREAM_BLOCK,
        .passes = (int)args_number(args, "passes", 10, 2, MAX_PASSES),
    };
    bool by_mean = args_choice(args, "timing", "best|mean");
    struct backing backing = args_backing(args);
    enum wait_mode wait = args_wait(args);
    args_finish(args);

    /* A gap keeps the same element of each array out of the same cache set. */
    size_t stride = stream.elements + 5 * STREAM_BLOCK / 4;
    struct region region = region_map(ARRAYS * stride * sizeof(double), backing);
    for (int array = 0; array < ARRAYS; array++)
        stream.arrays[array] = (double *)region.base + array * stride;
    work_out_expected(&stream);
    team_run(&cpus, wait, run_part, &stream);

    for (enum operation operation = 0; operation < OPERATIONS; operation++) {
        double counted = (double)stream.elements * steps[operation].counted_bytes;
        double ns = by_mean ? (double)stream.total_ns[operation] / (stream.passes - 1)
                            : (double)stream.best_ns[operation];
        report_metric(steps[operation].name, counted * 1e3 / ns, "MB/s", HIGHER, NULL);
    }
    report_fact("vector", "%s", set->name);
    report_fact("array_bytes", "%zu", stream.elements * sizeof(double));
    region_report(&region);
}

BENCHMARK(stream, run_stream)
