#include "ring/log.h"

#include "runtime/report.h"

#include <inttypes.h>
#include <unistd.h>

enum { BATCH_BYTES = 32 << 10, FEWEST_BATCHES_PER_LAP = 4 };

void *share(size_t bytes)
{
    struct backing backing = {.pages = PAGES_BASE, .node = LOCAL_NODE, .shared = true};
    struct region region = region_map(bytes, backing);
    region_touch(&region);
    return region.base;
}

struct log log_create(struct message_format format, uint64_t slots, int readers,
                      struct backing backing)
{
    backing.shared = true;
    uint64_t batch = least(BATCH_BYTES / message_bytes(&format), slots / FEWEST_BATCHES_PER_LAP);
    struct log log = {
        .format = format,
        .loops = message_loops(),
        .control = share(sizeof *log.control),
        .region = region_map(slots * message_bytes(&format), backing),
        .slots = slots,
        .batch = batch > 0 ? batch : 1,
        .readers = readers,
    };
    region_touch(&log.region);
    log_reopen(&log);
    return log;
}

void log_reopen(const struct log *log)
{
    shared_store(&log->control->end, UINT64_MAX);
}

/* A forked process has no page table entries for shared memory until it touches it. */
static struct log_place enter(const struct log *log, uint64_t position)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t offset = 0; offset < log->region.bytes; offset += page)
        (void)((const volatile char *)log->region.base)[offset];
    return (struct log_place){position, position % log->slots};
}

struct log_writer log_open_writer(const struct log *log)
{
    uint64_t position = log_slowest_cursor(log);
    return (struct log_writer){*log, enter(log, position), position + log->slots};
}

struct log_reader log_open_reader(const struct log *log, int index, const char *name)
{
    struct shared_word *cursor = &log->control->cursors[index];
    uint64_t position = shared_load(cursor);
    return (struct log_reader){*log, enter(log, position), position, position, cursor, name};
}

uint64_t log_slowest_cursor(const struct log *log)
{
    uint64_t slowest = UINT64_MAX;
    for (int reader = 0; reader < log->readers; reader++)
        slowest = least(slowest, shared_load(&log->control->cursors[reader]));
    return slowest;
}

/* A writer that waits shows its head, so that no reader waits in turn on a commit word that was
 * lost. */
static void show_head(const struct log_writer *writer)
{
    if (shared_load(&writer->log.control->head) != writer->next.position)
        shared_store(&writer->log.control->head, writer->next.position);
}

void log_look_at_cursors(struct log_writer *writer)
{
    writer->limit = log_slowest_cursor(&writer->log) + writer->log.slots;
    if (writer->limit == writer->next.position)
        show_head(writer);
}

void log_close(const struct log_writer *writer)
{
    shared_store(&writer->log.control->end, writer->next.position);
}

void log_wait_for_readers(const struct log_writer *writer, enum wait_mode wait)
{
    show_head(writer);
    while (log_slowest_cursor(&writer->log) < writer->next.position)
        wait_once(wait);
}

void log_expect_message(struct log_reader *reader)
{
    if (log_peek(reader, 1).count == 0)
        fail("%s: message %" PRIu64 " was lost; it never arrived", reader->name,
             reader->next.position + 1);
}

void log_drain(struct log_reader *readers, int count, uint64_t work, enum wait_mode wait)
{
    for (int ended = 0; ended < count;) {
        uint64_t received = 0;
        ended = 0;
        for (struct log_reader *reader = readers; reader < readers + count; reader++) {
            struct message_run run = log_peek(reader, reader->log.batch);
            if (run.count == 0) {
                ended += log_idle(reader);
                continue;
            }
            log_check(reader, &run, work);
            log_consume(reader, run.count);
            received += run.count;
        }
        if (received == 0)
            wait_once(wait);
    }
}
