/* One attempt at one rate, by a sending process, a receiving process and the stores. */
#pragma once

#include "ring/crew.h"
#include "runtime/team.h"
#include "store/journal.h"

enum { MAX_PUBLISHERS = 3, MAX_STORES = 3 };

/* A log's first cursor is the subscriber's. The rest are its stores' acknowledgements. */
enum { SUBSCRIBER_CURSOR, FIRST_STORE_CURSOR };

struct arrangement {
    int publishers; /* Each has a log. One process sends for all, and one receives for all. */
    int stores_each;
    bool durable; /* Stores acknowledge only what has reached the disk. */
};

enum outcome { SUSTAINED, FLIGHT_EXHAUSTED, LOG_OVERRUN, OUTCOMES };

struct trial_result {
    enum outcome outcome;
    double rate; /* Achieved, up to the last receipt and acknowledgement. */
};

struct trial_shared {
    struct barrier ready;
    struct trial_result result;
};

struct trial {
    struct arrangement arrangement;
    struct log logs[MAX_PUBLISHERS];
    struct journal journals[MAX_STORES];
    struct trial_shared *shared;
    const struct cpu_list *cpus; /* The sender's, the receiver's, then the stores'. */
    uint64_t flight;             /* The most unacknowledged messages of one publisher. */
    uint64_t duration_ns;
    enum wait_mode wait;
    double rate;        /* Offered, by all publishers together; 0 is flat out, with waits. */
    uint64_t read_back; /* Messages found intact in the files, over all trials. */
};

static inline int store_count(const struct arrangement *arrangement)
{
    return arrangement->publishers * arrangement->stores_each;
}

static inline int process_count(const struct arrangement *arrangement)
{
    return 2 + store_count(arrangement);
}

static inline const struct log *log_of_store(const struct trial *trial, int store)
{
    return &trial->logs[store / trial->arrangement.stores_each];
}

static inline void wait_for_start(const struct trial *trial)
{
    barrier_wait(&trial->shared->ready, process_count(&trial->arrangement), WAIT_YIELD);
}

/* Runs the processes, then reads the stores' files back. */
struct trial_result run_trial(struct trial *trial, double rate);

void send_trial(const struct crew_member *member, const void *trial);
void receive_trial(const struct crew_member *member, const void *trial);
void store_trial(const struct crew_member *member, const void *trial);
