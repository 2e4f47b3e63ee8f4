#include "nas/cg_matrix.h"

#include "nas/generator.h"

#include <math.h>
#include <stdlib.h>

/* The vectors' weights fall from 1 to this, which is also added to the diagonal. */
static const double RECIPROCAL_CONDITION = 0.1;
static const double OWN_ENTRY = 0.5;

static size_t find_index(const struct sparse_entry *entries, size_t count, size_t index)
{
    size_t place = 0;
    while (place < count && entries[place].index != index)
        place++;
    return place;
}

/* Random entries at distinct places, and OWN_ENTRY at the vector's own. Returns their number. */
static size_t draw_vector(struct sparse_entry *entries, size_t own, size_t order, size_t nonzeros,
                          uint64_t *state)
{
    size_t range = 1, count = 0;
    while (range < order)
        range *= 2;
    while (count < nonzeros) {
        double value = generator_next(state);
        size_t index = (size_t)((double)range * generator_next(state));
        if (index < order && find_index(entries, count, index) == count)
            entries[count++] = (struct sparse_entry){index, value};
    }
    size_t place = find_index(entries, count, own);
    entries[place] = (struct sparse_entry){own, OWN_ENTRY};
    return count + (place == count);
}

static struct sparse_lists allocate_lists(size_t lists, size_t entries)
{
    return (struct sparse_lists){allocate(lists + 1, sizeof(size_t)),
                                 allocate(entries, sizeof(struct sparse_entry))};
}

static void count_uses(struct matrix_recipe *recipe)
{
    const struct sparse_lists *vectors = &recipe->vectors;
    for (size_t vector = 0; vector < recipe->order; vector++) {
        for (size_t i = vectors->starts[vector]; i < vectors->starts[vector + 1]; i++) {
            size_t row = vectors->entries[i].index;
            recipe->uses.starts[row + 1]++;
            recipe->terms_before[row + 1] += vectors->starts[vector + 1] - vectors->starts[vector];
        }
    }
    for (size_t row = 0; row < recipe->order; row++) {
        recipe->uses.starts[row + 1] += recipe->uses.starts[row];
        recipe->terms_before[row + 1] += recipe->terms_before[row];
    }
}

static void list_uses(struct matrix_recipe *recipe)
{
    const struct sparse_lists *vectors = &recipe->vectors;
    size_t *listed = allocate(recipe->order, sizeof *listed);
    double weight = 1, ratio = pow(RECIPROCAL_CONDITION, 1 / (double)recipe->order);
    for (size_t vector = 0; vector < recipe->order; vector++, weight *= ratio) {
        for (size_t i = vectors->starts[vector]; i < vectors->starts[vector + 1]; i++) {
            size_t row = vectors->entries[i].index;
            recipe->uses.entries[recipe->uses.starts[row] + listed[row]++] =
                (struct sparse_entry){vector, weight * vectors->entries[i].value};
        }
    }
    free(listed);
}

struct matrix_recipe recipe_create(size_t order, size_t nonzeros, double shift)
{
    struct matrix_recipe recipe = {
        .order = order,
        .shift = shift,
        .vectors = allocate_lists(order, order * (nonzeros + 1)),
        .uses = allocate_lists(order, order * (nonzeros + 1)),
        .terms_before = allocate(order + 1, sizeof(size_t)),
    };
    uint64_t state = generator_skip(CG_SEED, 1); /* The specification discards the first number. */
    size_t *starts = recipe.vectors.starts;
    for (size_t vector = 0; vector < order; vector++) {
        struct sparse_entry *entries = recipe.vectors.entries + starts[vector];
        starts[vector + 1] = starts[vector] + draw_vector(entries, vector, order, nonzeros, &state);
    }
    count_uses(&recipe);
    list_uses(&recipe);
    return recipe;
}

void recipe_free(const struct matrix_recipe *recipe)
{
    free(recipe->vectors.starts);
    free(recipe->vectors.entries);
    free(recipe->uses.starts);
    free(recipe->uses.entries);
    free(recipe->terms_before);
}

static int by_index(const void *first, const void *second)
{
    const struct sparse_entry *a = first, *b = second;
    return (a->index > b->index) - (a->index < b->index);
}

/* The row's terms in order of column, some columns several times over. The caller frees them. */
static struct sparse_entry *row_terms(const struct matrix_recipe *recipe, size_t row, size_t count)
{
    const struct sparse_lists *vectors = &recipe->vectors;
    struct sparse_entry *terms = allocate(count, sizeof *terms), *next = terms;
    for (size_t i = recipe->uses.starts[row]; i < recipe->uses.starts[row + 1]; i++) {
        struct sparse_entry use = recipe->uses.entries[i];
        for (size_t j = vectors->starts[use.index]; j < vectors->starts[use.index + 1]; j++)
            *next++ = (struct sparse_entry){vectors->entries[j].index,
                                            vectors->entries[j].value * use.value};
    }
    qsort(terms, count, sizeof *terms, by_index);
    return terms;
}

void matrix_fill(const struct matrix *matrix, const struct matrix_recipe *recipe, struct span rows)
{
    size_t end = recipe->terms_before[rows.begin];
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t begin = end, count = recipe->terms_before[row + 1] - recipe->terms_before[row];
        struct sparse_entry *terms = row_terms(recipe, row, count);
        for (size_t i = 0; i < count; i++) {
            if (i == 0 || terms[i].index != terms[i - 1].index) {
                matrix->columns[end] = terms[i].index;
                matrix->values[end++] =
                    terms[i].index == row ? RECIPROCAL_CONDITION - recipe->shift : 0;
            }
            matrix->values[end - 1] += terms[i].value;
        }
        matrix->rows[row] = (struct span){begin, end};
        free(terms);
    }
}
