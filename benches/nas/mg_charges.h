/* MG's right-hand side: +1 at the ten points with the largest random numbers, -1 at the smallest.
 */
#pragma once

#include "nas/mg_grid.h"

enum { CHARGES = 10 };

struct candidate {
    double score;
    size_t point;
};

/* The best so far, worst first. Zeroed memory is empty. */
struct charge_search {
    struct candidate positive[CHARGES], negative[CHARGES];
};

/* Every worker calls this on the cleared grid, with one shared array of a search for each. */
void place_charges(const struct worker *worker, struct grid grid, struct charge_search *searches);
