#include "store/search.h"

#include <math.h>

static const double STEP_UP = 1.25;

/* A trial that fell further behind its offer than this says nothing for a higher one. */
static const double KEPT_UP = 0.9;

struct search_result search_rate(struct trial *trial, int trials)
{
    struct search_result found = {.flat_out = run_trial(trial, 0).rate};
    double offer = found.flat_out, low = 0, high = INFINITY;
    /* Halving ends: a trial of fewer messages than the flight size cannot fail. */
    for (int done = 0; done < trials || found.trials[SUSTAINED] == 0; done++) {
        struct trial_result result = run_trial(trial, offer);
        found.trials[result.outcome]++;
        if (result.outcome == SUSTAINED)
            found.sustained = fmax(found.sustained, result.rate);
        if (result.outcome == SUSTAINED && result.rate >= KEPT_UP * offer)
            low = offer;
        else
            high = offer;
        offer = isinf(high) ? offer * STEP_UP : (low + high) / 2;
    }
    return found;
}
