/* nas: the EP, CG and MG kernels, written from the NAS Parallel Benchmarks' specification. */
#include "nas/kernel.h"
#include "runtime/benchmark.h"
#include "runtime/clock.h"
#include "runtime/report.h"

static void run_nas(struct args *args)
{
    static double (*const kernels[])(struct kernel_run *) = {run_ep, run_cg, run_mg};
    static struct partial_sum partials[MAX_CPUS];
    int kernel = args_choice(args, "kernel", "ep|cg|mg");
    struct kernel_run run = {
        .class = args_choice(args, "class", "S|W|A|B|C|D"),
        .cpus = args_cpus(args, "cpus", 1),
        .wait = args_wait(args),
        .backing = args_backing(args),
        .partials = partials,
    };
    args_finish(args);

    double operations = kernels[kernel](&run);
    double seconds = (double)(run.end_ns - run.start_ns) / (double)NS_PER_SECOND;
    report_metric("mops", operations / seconds / 1e6, "Mop/s", HIGHER, NULL);
    if (run.memory.base)
        region_report(&run.memory);
}

BENCHMARK(nas, run_nas)
