/* A queue of asynchronous reads, through io_uring or Linux AIO. Neither can write. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_DEPTH = 1024 };

/* Slot N reads `block` bytes into `buffers` + N * `block`. */
struct read_setup {
    int fd;
    unsigned depth;
    size_t block;
    char *buffers;
    bool sleeps; /* Until a read completes, rather than polling. */
};

struct completion {
    unsigned slot;
    int64_t result; /* Bytes read, or a negated errno. */
};

struct engine {
    const char *name;
    /* NULL, with errno, where the kernel does not offer this engine. */
    void *(*open)(const struct read_setup *setup);
    void (*prepare)(void *queue, unsigned slot, uint64_t offset);
    void (*submit)(void *queue);
    /* Submits what is still prepared, and returns how many reads have completed, perhaps none. */
    unsigned (*collect)(void *queue, struct completion *completions);
    void (*close)(void *queue);
};

extern const struct engine uring_engine, aio_engine;
