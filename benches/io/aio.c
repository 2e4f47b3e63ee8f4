/* Linux AIO, for kernels on which io_uring is missing or disabled. */
#include "engine.h"

#include "runtime/memory.h"
#include "runtime/report.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct aio {
    struct read_setup setup;
    aio_context_t context;
    unsigned prepared;
    struct iocb requests[MAX_DEPTH], *waiting[MAX_DEPTH];
    struct io_event events[MAX_DEPTH];
};

static void *aio_open(const struct read_setup *setup)
{
    aio_context_t context = 0;
    if (syscall(SYS_io_setup, setup->depth, &context) != 0)
        return NULL;
    struct aio *aio = allocate(1, sizeof *aio);
    aio->setup = *setup;
    aio->context = context;
    return aio;
}

static void aio_prepare(void *queue, unsigned slot, uint64_t offset)
{
    struct aio *aio = queue;
    aio->requests[slot] = (struct iocb){
        .aio_data = slot,
        .aio_lio_opcode = IOCB_CMD_PREAD,
        .aio_fildes = aio->setup.fd,
        .aio_buf = (uintptr_t)(aio->setup.buffers + slot * aio->setup.block),
        .aio_nbytes = aio->setup.block,
        .aio_offset = (int64_t)offset,
    };
    aio->waiting[aio->prepared++] = &aio->requests[slot];
}

static void aio_submit(void *queue)
{
    struct aio *aio = queue;
    for (long sent = 0, taken; sent < aio->prepared; sent += taken) {
        taken = syscall(SYS_io_submit, aio->context, aio->prepared - sent, aio->waiting + sent);
        if (taken <= 0)
            fail_errno("Linux AIO refused a read");
    }
    aio->prepared = 0;
}

static unsigned aio_collect(void *queue, struct completion *completions)
{
    struct aio *aio = queue;
    aio_submit(aio);
    long count = syscall(SYS_io_getevents, aio->context, (long)aio->setup.sleeps,
                         (long)aio->setup.depth, aio->events, NULL);
    if (count < 0 && errno != EINTR)
        fail_errno("cannot wait for Linux AIO");
    for (long i = 0; i < count; i++)
        completions[i] = (struct completion){(unsigned)aio->events[i].data, aio->events[i].res};
    return count < 0 ? 0 : (unsigned)count;
}

static void aio_close(void *queue)
{
    struct aio *aio = queue;
    syscall(SYS_io_destroy, aio->context);
    free(aio);
}

const struct engine aio_engine = {"aio", aio_open, aio_prepare, aio_submit, aio_collect, aio_close};
