#include "nas/mg_charges.h"

#include "nas/generator.h"

static inline void offer(struct candidate *best, struct candidate candidate)
{
    if (candidate.score <= best[0].score)
        return;
    int place = 0;
    for (; place + 1 < CHARGES && best[place + 1].score < candidate.score; place++)
        best[place] = best[place + 1];
    best[place] = candidate;
}

static struct charge_search search_rows(struct span rows, size_t side)
{
    struct charge_search found = {0};
    uint64_t state = generator_skip(MG_SEED, rows.begin * side);
    for (size_t point = rows.begin * side; point < rows.end * side; point++) {
        double number = generator_next(&state);
        offer(found.positive, (struct candidate){number, point});
        offer(found.negative, (struct candidate){1 - number, point});
    }
    return found;
}

static void place_best(struct grid grid, const struct charge_search *searches, int count)
{
    struct charge_search best = {0};
    for (int search = 0; search < count; search++) {
        for (int i = 0; i < CHARGES; i++) {
            offer(best.positive, searches[search].positive[i]);
            offer(best.negative, searches[search].negative[i]);
        }
    }
    for (int i = 0; i < CHARGES; i++) {
        grid_set(grid, best.positive[i].point, 1);
        grid_set(grid, best.negative[i].point, -1);
    }
}

void place_charges(const struct worker *worker, struct grid grid, struct charge_search *searches)
{
    searches[worker->index] = search_rows(own_rows(worker, grid), grid.side);
    team_barrier(worker);
    if (worker->index == 0)
        place_best(grid, searches, worker->count);
    team_barrier(worker);
}
