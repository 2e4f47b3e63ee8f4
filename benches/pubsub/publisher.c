#include "pubsub/session.h"

#include "ring/schedule.h"
#include "runtime/caching.h"

enum { MOST_CLAIMED_BYTES = 4096 };

struct publisher {
    struct log_writer writer;
    struct publisher_result result;
    bool blocking, claims;
    enum wait_mode wait;
};

static uint64_t wait_for_room(struct publisher *publisher)
{
    uint64_t room;
    while ((room = log_room(&publisher->writer)) == 0)
        wait_once(publisher->wait);
    return room;
}

/* Sends up to `most` messages. A refused send takes no sequence number, so none goes missing. */
static inline void send_messages(struct publisher *publisher, uint64_t most, uint64_t stamp)
{
    uint64_t room = log_room(&publisher->writer);
    if (room == 0 && !publisher->blocking) {
        publisher->result.refused++;
        wait_once(publisher->wait);
        return;
    }
    if (room == 0) {
        publisher->result.stalls++;
        room = wait_for_room(publisher);
    }
    log_append(&publisher->writer, least(most, room), stamp);
}

static void warm_up(struct publisher *publisher, uint64_t messages)
{
    struct log_writer *writer = &publisher->writer;
    while (writer->next.position < messages)
        log_append(writer, least(messages - writer->next.position, wait_for_room(publisher)), 0);
    log_wait_for_readers(writer, publisher->wait);
}

static void send_flat_out(struct publisher *publisher, uint64_t deadline)
{
    do
        send_messages(publisher, UINT64_MAX, 0);
    while (clock_ticks() < deadline);
}

static inline uint64_t wait_until(const struct publisher *publisher, uint64_t due)
{
    uint64_t now;
    while ((now = clock_ticks()) < due)
        yield_if_asked(publisher->wait);
    return now;
}

/* Takes the next slot back from the subscribers, and keeps asking for the line that they poll, so
 * that a send seldom starts by fetching it. Nothing is written before the time. */
static inline uint64_t claim_until(const struct publisher *publisher, uint64_t due)
{
    const struct log *log = &publisher->writer.log;
    const char *slot = (const char *)log_run(log, publisher->writer.next, 1).words;
    size_t bytes = log->format.header_only ? 1 : message_bytes(&log->format);
    for (size_t offset = 0; offset < least(bytes, MOST_CLAIMED_BYTES); offset += MESSAGE_ALIGNMENT)
        claim_line(slot + offset);
    const void *polled = log->format.commit_in_record ? (const void *)slot : &log->control->head;
    uint64_t now;
    while ((now = clock_ticks()) < due) {
        claim_line(polled);
        yield_if_asked(publisher->wait);
    }
    return now;
}

/* The stamp is the scheduled time, so a send that is held up counts as latency. */
static void send_paced(struct publisher *publisher, double rate, uint64_t deadline)
{
    struct schedule schedule = schedule_from_now(rate);
    uint64_t now, number = 0;
    do {
        uint64_t due = schedule_time(&schedule, ++number);
        now = publisher->claims ? claim_until(publisher, due) : wait_until(publisher, due);
        send_messages(publisher, 1, due);
    } while (now < deadline);
}

void publish(const struct crew_member *member, const void *context)
{
    (void)member;
    const struct session *session = context;
    struct session_shared *shared = session->shared;
    struct publisher publisher = {.writer = log_open_writer(&session->log),
                                  .blocking = session->blocking,
                                  .claims = session->claims,
                                  .wait = session->wait};
    barrier_wait(&shared->ready, session->log.readers + 1, WAIT_YIELD);
    for (int reader = 0; session->rate > 0 && reader < session->log.readers; reader++)
        publisher.result.clock_reversals += probe_clock(&shared->probes[reader], session->wait);
    warm_up(&publisher, session->warmup);

    uint64_t start = clock_ticks(), deadline = start + ticks_in_ns(session->duration_ns);
    if (session->rate > 0)
        send_paced(&publisher, (double)session->rate, deadline);
    else
        send_flat_out(&publisher, deadline);
    log_close(&publisher.writer);
    log_wait_for_readers(&publisher.writer, session->wait);
    publisher.result.ticks = clock_ticks_ordered() - start;
    publisher.result.sent = publisher.writer.next.position - session->warmup;
    shared->publisher = publisher.result;
}
