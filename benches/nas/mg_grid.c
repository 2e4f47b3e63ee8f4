/* At -O2, GCC vectorises only loops whose length it knows. */
#pragma GCC optimize("vect-cost-model=dynamic", "tree-vectorize")

#include "nas/mg_grid.h"

#include <string.h>

/* The choice among clones needs glibc's loader, and is made before a sanitizer has started. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

#define INLINE static inline __attribute__((always_inline))

static const struct stencil RESTRICTION = {1.0 / 2, 1.0 / 4, 1.0 / 8, 1.0 / 16};

/* The sums of the four rows beside a row and of the four diagonal to it, padded as rows are. */
struct surroundings {
    PRIVATE_LINE double beside[LARGEST_SIDE + ROW_PADDING];
    PRIVATE_LINE double diagonal[LARGEST_SIDE + ROW_PADDING];
};

/* With its padding. A coordinate may be one step outside the grid. */
INLINE const double *padded_row(struct grid grid, size_t z, size_t y)
{
    size_t mask = grid.side - 1;
    return grid_row(grid, (z & mask) * grid.side + (y & mask)) - 1;
}

INLINE void pad_row(double *row, size_t side)
{
    row[-1] = row[side - 1];
    row[side] = row[0];
}

INLINE void add_rows(double *restrict sum, size_t side, const double *a, const double *b,
                     const double *c, const double *d)
{
    for (size_t x = 0; x < side + ROW_PADDING; x++)
        sum[x] = (a[x] + b[x]) + (c[x] + d[x]);
}

INLINE void surround(struct surroundings *around, struct grid grid, size_t z, size_t y)
{
    add_rows(around->beside, grid.side, padded_row(grid, z, y - 1), padded_row(grid, z, y + 1),
             padded_row(grid, z - 1, y), padded_row(grid, z + 1, y));
    add_rows(around->diagonal, grid.side, padded_row(grid, z - 1, y - 1),
             padded_row(grid, z - 1, y + 1), padded_row(grid, z + 1, y - 1),
             padded_row(grid, z + 1, y + 1));
}

/* The stencil at point x, which is at x + 1 in the padded rows. */
INLINE double weigh(struct stencil stencil, const double *row, const struct surroundings *around,
                    size_t x)
{
    const double *beside = around->beside, *diagonal = around->diagonal;
    return stencil.centre * row[x + 1] + stencil.face * (row[x] + row[x + 2] + beside[x + 1]) +
           stencil.edge * (beside[x] + beside[x + 2] + diagonal[x + 1]) +
           stencil.corner * (diagonal[x] + diagonal[x + 2]);
}

void grid_set(struct grid grid, size_t point, double value)
{
    double *row = grid_row(grid, point / grid.side);
    row[point % grid.side] = value;
    pad_row(row, grid.side);
}

void grid_clear(const struct worker *worker, struct grid grid)
{
    struct span rows = own_rows(worker, grid);
    memset(grid_row(grid, rows.begin) - 1, 0,
           (rows.end - rows.begin) * (grid.side + ROW_PADDING) * sizeof(double));
    team_barrier(worker);
}

WIDEST_VECTORS void grid_apply(const struct worker *worker, struct grid result, struct grid base,
                               struct stencil stencil, struct grid source)
{
    struct surroundings around;
    struct span rows = own_rows(worker, result);
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t z = row / result.side, y = row % result.side;
        const double *centre = padded_row(source, z, y), *from = grid_row(base, row);
        double *to = grid_row(result, row);
        surround(&around, source, z, y);
#pragma GCC ivdep
        for (size_t x = 0; x < result.side; x++)
            to[x] = from[x] + weigh(stencil, centre, &around, x);
        pad_row(to, result.side);
    }
    team_barrier(worker);
}

/* Along each axis, coarse point i lies on fine point 2 i + 1. */
WIDEST_VECTORS void grid_restrict(const struct worker *worker, struct grid coarse, struct grid fine)
{
    struct surroundings around;
    struct span rows = own_rows(worker, coarse);
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t z = 2 * (row / coarse.side) + 1, y = 2 * (row % coarse.side) + 1;
        const double *centre = padded_row(fine, z, y);
        double *to = grid_row(coarse, row);
        surround(&around, fine, z, y);
        for (size_t x = 0; x < coarse.side; x++)
            to[x] = weigh(RESTRICTION, centre, &around, 2 * x + 1);
        pad_row(to, coarse.side);
    }
    team_barrier(worker);
}

/* Fine point i lies between coarse points (i - 1) / 2 and i / 2, which are the same for odd i. */
WIDEST_VECTORS void grid_prolong(const struct worker *worker, struct grid fine, struct grid coarse)
{
    double sum[LARGEST_SIDE + ROW_PADDING];
    struct span rows = own_rows(worker, fine);
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t z = row / fine.side + fine.side, y = row % fine.side + fine.side;
        double *to = grid_row(fine, row);
        add_rows(sum, coarse.side, padded_row(coarse, (z - 1) / 2, (y - 1) / 2),
                 padded_row(coarse, (z - 1) / 2, y / 2), padded_row(coarse, z / 2, (y - 1) / 2),
                 padded_row(coarse, z / 2, y / 2));
        for (size_t x = 0; x < coarse.side; x++) {
            to[2 * x] += (sum[x] + sum[x + 1]) / 8;
            to[2 * x + 1] += sum[x + 1] / 4;
        }
        pad_row(to, fine.side);
    }
    team_barrier(worker);
}
