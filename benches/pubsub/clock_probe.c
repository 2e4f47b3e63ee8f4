#include "pubsub/session.h"

#include "runtime/clock.h"

enum { EXCHANGES = 16, READINGS = 1000, ATTEMPTS = 16 };

/* Two readings may be equal on a coarse clock, so the lowest bit tells one turn from the next. */
static void send_reading(struct shared_word *word, int turn)
{
    shared_store(word, clock_ticks_ordered() << 1 | (turn & 1));
}

static bool is_from_the_future(const struct shared_word *word, int turn, enum wait_mode wait)
{
    uint64_t theirs;
    while (((theirs = shared_load(word)) & 1) != (turn & 1U))
        wait_once(wait);
    return (int64_t)((clock_ticks_ordered() << 1 | 1) - theirs) < 0;
}

uint64_t probe_clock(struct clock_probe *probe, enum wait_mode wait)
{
    uint64_t reversals = 0;
    for (int turn = 1; turn <= EXCHANGES; turn++) {
        send_reading(&probe->sent, turn);
        reversals += is_from_the_future(&probe->answered, turn, wait);
    }
    return reversals;
}

uint64_t answer_clock_probe(struct clock_probe *probe, enum wait_mode wait)
{
    uint64_t reversals = 0;
    for (int turn = 1; turn <= EXCHANGES; turn++) {
        reversals += is_from_the_future(&probe->sent, turn, wait);
        send_reading(&probe->answered, turn);
    }
    return reversals;
}

double clock_read_ns(void)
{
    uint64_t fewest = UINT64_MAX;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t start = clock_ticks_ordered(), end = start;
        for (int reading = 0; reading < READINGS; reading++)
            end = clock_ticks_ordered();
        fewest = least(fewest, end - start);
    }
    return (double)fewest * clock_ns_per_tick() / READINGS;
}
