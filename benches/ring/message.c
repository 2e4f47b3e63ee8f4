#include "ring/message.h"

#include "runtime/report.h"

#include <inttypes.h>

size_t args_message_words(struct args *args, uint64_t fallback)
{
    uint64_t bytes = args_number(args, "size", fallback, SMALLEST_MESSAGE, LARGEST_MESSAGE);
    uint64_t lines = (bytes + MESSAGE_ALIGNMENT - 1) / MESSAGE_ALIGNMENT;
    return lines * MESSAGE_ALIGNMENT / sizeof(uint64_t);
}

const struct message_loops *message_loops(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return &avx512_message_loops;
    if (__builtin_cpu_supports("avx2"))
        return &avx2_message_loops;
#endif
    return &baseline_message_loops;
}

static bool body_matches(const struct message_format *format, const uint64_t *message)
{
    uint64_t stamp = message_stamp(message), key = message_key(message[0], stamp);
    if (stamp != 0 && !format->stamped)
        return false;
    for (size_t word = HEADER_WORDS; !format->header_only && word < format->words; word++)
        if (message[word] != key + word * WORD_STEP)
            return false;
    return true;
}

void message_reject(const struct message_format *format, const struct message_run *run,
                    const char *reader)
{
    for (uint64_t i = 0; i < run->count; i++) {
        const uint64_t *message = run->words + i * format->words;
        uint64_t expected = run->sequence + i, found = message[0];
        if (!body_matches(format, message))
            fail("%s: message %" PRIu64 " is corrupted", reader, expected);
        if (found + 1 == expected)
            fail("%s: message %" PRIu64 " was repeated", reader, found);
        if (found != expected)
            fail("%s: message %" PRIu64 " was lost; number %" PRIu64 " is in its place", reader,
                 expected, found);
    }
    fail("%s: a message from number %" PRIu64 " on changed while it was being read", reader,
         run->sequence);
}
