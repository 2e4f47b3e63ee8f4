/* io_uring through its system calls, since the program is static and needs little of it. */
#include "engine.h"

#include "runtime/memory.h"
#include "runtime/report.h"

#include <errno.h>
#include <linux/io_uring.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#ifndef IORING_SETUP_DEFER_TASKRUN /* Linux 6.1 */
#define IORING_SETUP_SINGLE_ISSUER (1U << 12)
#define IORING_SETUP_DEFER_TASKRUN (1U << 13)
#endif

struct uring {
    struct read_setup setup;
    struct io_uring_params params;
    int fd;
    char *rings;
    size_t rings_bytes;
    struct io_uring_sqe *entries;
    unsigned tail;
    bool registered_buffers;
};

static unsigned *ring_word(const struct uring *uring, unsigned offset)
{
    return (unsigned *)(uring->rings + offset);
}

static void *map_part(int fd, size_t bytes, off_t part)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, part);
    if (memory == MAP_FAILED)
        fail_errno("cannot map io_uring's queues");
    return memory;
}

static int create_ring(unsigned depth, struct io_uring_params *params)
{
    /* Completions are then handled when asked for, in batches, without interrupting the thread. */
    params->flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
    int fd = (int)syscall(SYS_io_uring_setup, depth, params);
    if (fd < 0 && errno == EINVAL) {
        *params = (struct io_uring_params){0};
        fd = (int)syscall(SYS_io_uring_setup, depth, params);
    }
    if (fd >= 0 && !(params->features & IORING_FEAT_RW_CUR_POS)) { /* Came with plain reads. */
        close(fd);
        errno = ENOSYS;
        return -1;
    }
    return fd;
}

static void *uring_open(const struct read_setup *setup)
{
    struct io_uring_params params = {0};
    int fd = create_ring(setup->depth, &params);
    if (fd < 0)
        return NULL;
    struct uring *uring = allocate(1, sizeof *uring);
    *uring = (struct uring){.setup = *setup, .params = params, .fd = fd};
    size_t submissions_end = params.sq_off.array + params.sq_entries * sizeof(unsigned);
    size_t completions_end = params.cq_off.cqes + params.cq_entries * sizeof(struct io_uring_cqe);
    uring->rings_bytes = submissions_end > completions_end ? submissions_end : completions_end;
    uring->rings = map_part(fd, uring->rings_bytes, IORING_OFF_SQ_RING);
    uring->entries = map_part(fd, params.sq_entries * sizeof *uring->entries, IORING_OFF_SQES);
    for (unsigned i = 0; i < params.sq_entries; i++)
        ring_word(uring, params.sq_off.array)[i] = i;

    if (syscall(SYS_io_uring_register, fd, IORING_REGISTER_FILES, &setup->fd, 1) != 0)
        fail_errno("cannot register the file with io_uring");
    struct iovec buffers = {setup->buffers, setup->depth * setup->block};
    uring->registered_buffers =
        syscall(SYS_io_uring_register, fd, IORING_REGISTER_BUFFERS, &buffers, 1) == 0;
    if (!uring->registered_buffers)
        report_fact("buffers", "not registered, which is slower: raise ulimit -l");
    return uring;
}

static void uring_prepare(void *queue, unsigned slot, uint64_t offset)
{
    struct uring *uring = queue;
    uring->entries[uring->tail++ & (uring->params.sq_entries - 1)] = (struct io_uring_sqe){
        .opcode = uring->registered_buffers ? IORING_OP_READ_FIXED : IORING_OP_READ,
        .flags = IOSQE_FIXED_FILE,
        .off = offset,
        .addr = (uintptr_t)(uring->setup.buffers + slot * uring->setup.block),
        .len = (uint32_t)uring->setup.block,
        .user_data = slot,
    };
}

static void enter(struct uring *uring, unsigned awaited)
{
    const struct io_sqring_offsets *offsets = &uring->params.sq_off;
    __atomic_store_n(ring_word(uring, offsets->tail), uring->tail, __ATOMIC_RELEASE);
    unsigned fresh =
        uring->tail - __atomic_load_n(ring_word(uring, offsets->head), __ATOMIC_ACQUIRE);
    if (syscall(SYS_io_uring_enter, uring->fd, fresh, awaited, IORING_ENTER_GETEVENTS, NULL, 0) <
            0 &&
        errno != EINTR)
        fail_errno("io_uring refused a read");
}

static void uring_submit(void *queue)
{
    enter(queue, 0);
}

static unsigned uring_collect(void *queue, struct completion *completions)
{
    struct uring *uring = queue;
    const struct io_uring_params *params = &uring->params;
    enter(uring, uring->setup.sleeps);
    const struct io_uring_cqe *events = (void *)(uring->rings + params->cq_off.cqes);
    unsigned *head = ring_word(uring, params->cq_off.head);
    unsigned count =
        __atomic_load_n(ring_word(uring, params->cq_off.tail), __ATOMIC_ACQUIRE) - *head;
    for (unsigned i = 0; i < count; i++) {
        const struct io_uring_cqe *event = &events[(*head + i) & (params->cq_entries - 1)];
        completions[i] = (struct completion){(unsigned)event->user_data, event->res};
    }
    __atomic_store_n(head, *head + count, __ATOMIC_RELEASE);
    return count;
}

static void uring_close(void *queue)
{
    struct uring *uring = queue;
    /* Closing would unlock them only later, and the next CPU's may need their room. */
    if (uring->registered_buffers)
        syscall(SYS_io_uring_register, uring->fd, IORING_UNREGISTER_BUFFERS, NULL, 0);
    munmap(uring->entries, uring->params.sq_entries * sizeof *uring->entries);
    munmap(uring->rings, uring->rings_bytes);
    close(uring->fd);
    free(uring);
}

const struct engine uring_engine = {"io_uring",   uring_open,    uring_prepare,
                                    uring_submit, uring_collect, uring_close};
