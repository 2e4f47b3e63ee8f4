/* CG's matrix: a weighted sum of the outer products of sparse random vectors, less a shift. */
#pragma once

#include "nas/kernel.h"

struct sparse_entry {
    uint32_t index;
    double value;
};

/* Lists of entries, end to end: list i runs from starts[i] up to starts[i + 1]. */
struct sparse_lists {
    size_t *starts;
    struct sparse_entry *entries;
};

struct matrix_recipe {
    size_t order;
    double shift;
    struct sparse_lists vectors;
    struct sparse_lists uses; /* For each row: which vectors have an entry there, and its weight. */
    size_t *terms_before;     /* For each row, before terms in one column are added together. */
};

struct matrix {
    struct span *rows;
    uint32_t *columns;
    double *values;
};

struct matrix_recipe recipe_create(size_t order, size_t nonzeros, double shift);
void recipe_free(const struct matrix_recipe *recipe);

/* Fills some rows, which puts them in the calling thread's node. */
void matrix_fill(const struct matrix *matrix, const struct matrix_recipe *recipe, struct span rows);
