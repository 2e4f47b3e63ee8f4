/* How a benchmark joins the program: one BENCHMARK line in its own file. */
#pragma once

#include "args.h"

struct benchmark {
    const char *name;
    void (*run)(struct args *args); /* Returns only if every check passed. */
    struct benchmark *next;
};

void benchmark_register(struct benchmark *benchmark);

#define BENCHMARK(id, function)                                                                    \
    __attribute__((constructor)) static void register_##id(void)                                   \
    {                                                                                              \
        static struct benchmark entry = {.name = #id, .run = function};                            \
        benchmark_register(&entry);                                                                \
    }
