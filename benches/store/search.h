/* The search for the highest rate at which no send is refused. */
#pragma once

#include "store/trial.h"

struct search_result {
    double flat_out;  /* With sends that wait. The search starts here. */
    double sustained; /* The best that was achieved in a trial that passed. */
    int trials[OUTCOMES];
};

/* Runs `trials` paced trials, and more at ever lower rates if none of them passed. */
struct search_result search_rate(struct trial *trial, int trials);
