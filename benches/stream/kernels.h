/* The four kernels, for each instruction set and kind of store. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum operation { COPY, SCALE, ADD, TRIAD, OPERATIONS };

#define STREAM_SCALAR 3.0

/* Arrays start on a cache line, and their lengths are a multiple of this many elements. */
enum { STREAM_BLOCK = 512 };

/* out = x; out = scalar * x; out = x + y; out = x + scalar * y. */
typedef void kernel(double *out, const double *x, const double *y, size_t count);

struct kernel_set {
    const char *name;
    bool (*usable)(void);
    kernel *normal[OPERATIONS];
    kernel *non_temporal[OPERATIONS];
};

/* The set called `name`, or for "auto" the widest that this processor runs. */
const struct kernel_set *choose_kernels(const char *name);
