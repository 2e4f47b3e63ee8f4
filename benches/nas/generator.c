#include "nas/generator.h"

uint64_t generator_skip(uint64_t state, uint64_t count)
{
    for (uint64_t power = GENERATOR_MULTIPLIER; count > 0; count /= 2, power *= power)
        if (count % 2)
            state *= power;
    return state;
}
