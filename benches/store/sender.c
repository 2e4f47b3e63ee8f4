/* The sending process, which serves its publishers in turn. */
#include "ring/schedule.h"
#include "store/trial.h"

struct publisher {
    struct log_writer writer;
    uint64_t first;        /* The position at which this trial began. */
    uint64_t flight_limit; /* It may send up to here, going by the acknowledgements last seen. */
};

/* The furthest position that most of a log's stores have acknowledged. */
static uint64_t quorum_position(const struct log *log)
{
    const struct shared_word *acknowledged = &log->control->cursors[FIRST_STORE_CURSOR];
    int stores = log->readers - FIRST_STORE_CURSOR;
    uint64_t furthest = 0;
    for (int store = 0; store < stores; store++) {
        uint64_t position = shared_load(&acknowledged[store]);
        int votes = 0;
        for (int voter = 0; voter < stores; voter++)
            votes += shared_load(&acknowledged[voter]) >= position;
        if (2 * votes > stores && position > furthest)
            furthest = position;
    }
    return furthest;
}

static uint64_t flight_room(struct publisher *publisher, const struct trial *trial)
{
    if (trial->arrangement.stores_each == 0)
        return UINT64_MAX;
    uint64_t position = publisher->writer.next.position;
    if (position == publisher->flight_limit)
        publisher->flight_limit = quorum_position(&publisher->writer.log) + trial->flight;
    return publisher->flight_limit - position;
}

/* Sends what it can of the messages that are due, without waiting. */
static enum outcome send_due(struct publisher *publisher, const struct trial *trial, uint64_t due)
{
    uint64_t owed = due - (publisher->writer.next.position - publisher->first);
    if (owed == 0)
        return SUSTAINED;
    uint64_t allowed = flight_room(publisher, trial), room = log_room(&publisher->writer);
    if (allowed == 0)
        return FLIGHT_EXHAUSTED;
    if (room == 0)
        return LOG_OVERRUN;
    log_append(&publisher->writer, least(owed, least(allowed, room)), 0);
    return SUSTAINED;
}

static void send_flat_out(struct publisher *publishers, const struct trial *trial,
                          uint64_t deadline)
{
    do {
        for (int i = 0; i < trial->arrangement.publishers; i++)
            if (send_due(&publishers[i], trial, UINT64_MAX) != SUSTAINED)
                wait_once(trial->wait);
    } while (clock_ticks() < deadline);
}

static enum outcome send_paced(struct publisher *publishers, const struct trial *trial,
                               uint64_t deadline)
{
    struct schedule schedule = schedule_from_now(trial->rate / trial->arrangement.publishers);
    uint64_t now;
    do {
        now = clock_ticks_ordered();
        uint64_t due = 1 + schedule_due(&schedule, now);
        for (int i = 0; i < trial->arrangement.publishers; i++) {
            enum outcome outcome = send_due(&publishers[i], trial, due);
            if (outcome != SUSTAINED)
                return outcome;
        }
        yield_if_asked(trial->wait);
    } while (now < deadline);
    return SUSTAINED;
}

/* Returns how many messages were sent, once all are received and acknowledged. */
static uint64_t finish(const struct publisher *publishers, const struct trial *trial)
{
    uint64_t sent = 0;
    for (int i = 0; i < trial->arrangement.publishers; i++) {
        log_close(&publishers[i].writer);
        log_wait_for_readers(&publishers[i].writer, trial->wait);
        sent += publishers[i].writer.next.position - publishers[i].first;
    }
    return sent;
}

void send_trial(const struct crew_member *member, const void *context)
{
    (void)member;
    const struct trial *trial = context;
    struct publisher publishers[MAX_PUBLISHERS];
    for (int i = 0; i < trial->arrangement.publishers; i++) {
        struct log_writer writer = log_open_writer(&trial->logs[i]);
        publishers[i] = (struct publisher){writer, writer.next.position, writer.next.position};
    }
    wait_for_start(trial);

    uint64_t start = clock_ticks(), deadline = start + ticks_in_ns(trial->duration_ns);
    enum outcome outcome = SUSTAINED;
    if (trial->rate > 0)
        outcome = send_paced(publishers, trial, deadline);
    else
        send_flat_out(publishers, trial, deadline);
    double sent = (double)finish(publishers, trial);
    double seconds = seconds_in_ticks(clock_ticks_ordered() - start);
    trial->shared->result = (struct trial_result){outcome, sent / seconds};
}
