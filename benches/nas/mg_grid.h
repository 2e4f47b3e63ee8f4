/* MG's periodic cubic grids, and the operators on them. Every operator ends with a barrier. */
#pragma once

#include "runtime/team.h"

enum { MOST_LEVELS = 10, LARGEST_SIDE = 1 << MOST_LEVELS, ROW_PADDING = 2 };

/* A row has a copy of its last point before it and of its first after it. The other two axes wrap
 * by choosing rows, so threads have no faces to exchange. */
struct grid {
    double *points;
    size_t side; /* A power of two. */
};

/* The weights of a point, and of its neighbours across a face, an edge and a corner. */
struct stencil {
    double centre, face, edge, corner;
};

static inline size_t grid_points(size_t side)
{
    return side * side * (side + ROW_PADDING);
}

/* Rows are numbered z * side + y. */
static inline double *grid_row(struct grid grid, size_t row)
{
    return grid.points + row * (grid.side + ROW_PADDING) + 1;
}

static inline struct span own_rows(const struct worker *worker, struct grid grid)
{
    return team_share(worker, grid.side * grid.side);
}

void grid_set(struct grid grid, size_t point, double value);
void grid_clear(const struct worker *worker, struct grid grid);

/* result = base + stencil(source). The result may be the base, but not the source. */
void grid_apply(const struct worker *worker, struct grid result, struct grid base,
                struct stencil stencil, struct grid source);

void grid_restrict(const struct worker *worker, struct grid coarse, struct grid fine);

/* Adds the coarse grid, interpolated, to the fine one. */
void grid_prolong(const struct worker *worker, struct grid fine, struct grid coarse);
