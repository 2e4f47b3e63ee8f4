/* The specification's random numbers: x = 5^13 x mod 2^46. */
#pragma once

#include <stdint.h>

#define GENERATOR_MULTIPLIER UINT64_C(1220703125)
#define GENERATOR_MODULUS (UINT64_C(1) << 46)

enum { EP_SEED = 271828183, CG_SEED = 314159265, MG_SEED = 314159265 };

/* The next number, between 0 and 1. The state keeps its spare high bits, which affect nothing. */
static inline double generator_next(uint64_t *state)
{
    *state *= GENERATOR_MULTIPLIER;
    return (double)(int64_t)(*state % GENERATOR_MODULUS) / (double)GENERATOR_MODULUS;
}

/* The state after `count` numbers, so that each thread can start at its own place. */
uint64_t generator_skip(uint64_t state, uint64_t count);
