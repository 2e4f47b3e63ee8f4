#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 1024, EXIT_FAILED = 1, EXIT_REFUSED = 2 };

#define FORMAT_INTO(buffer, size, format)                                                          \
    do {                                                                                           \
        va_list values;                                                                            \
        va_start(values, format);                                                                  \
        vsnprintf(buffer, size, format, values);                                                   \
        va_end(values);                                                                            \
    } while (0)

const char *format_labels(char *buffer, const char *format, ...)
{
    FORMAT_INTO(buffer, LABELS_SIZE, format);
    return buffer;
}

static void begin_line(const char *type)
{
    flockfile(stdout);
    printf("{\"type\":\"%s\"", type);
}

static void end_line(void)
{
    if (puts("}") < 0 || fflush(stdout) != 0)
        _exit(EXIT_FAILED);
    funlockfile(stdout);
}

/* Bytes outside ASCII are escaped one by one, so that any path gives valid JSON. */
static void put_string(const char *text, size_t length)
{
    putchar('"');
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = text[i];
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
            printf("\\u%04x", byte);
        else
            putchar(byte);
    }
    putchar('"');
}

static void put_field(const char *key, const char *text)
{
    printf(",\"%s\":", key);
    put_string(text, strlen(text));
}

static void put_labels(const char *labels)
{
    printf(",\"labels\":{");
    while (labels && *labels) {
        size_t key_length = strcspn(labels, "=");
        const char *value = labels + key_length + 1;
        size_t length = strcspn(value, ",");
        put_string(labels, key_length);
        putchar(':');
        if (length > 0 && strspn(value, "0123456789") == length)
            printf("%.*s", (int)length, value);
        else
            put_string(value, length);
        labels = value + length;
        if (*labels)
            putchar(*labels++);
    }
    putchar('}');
}

void report_metric(const char *name, double value, const char *unit, enum better better,
                   const char *labels)
{
    static const char *const directions[] = {"higher", "lower", "neither"};
    if (!isfinite(value))
        fail("%s could not be measured: the run was too short for this clock", name);
    begin_line("metric");
    put_field("name", name);
    printf(",\"value\":%.10g", value);
    put_field("unit", unit);
    put_field("better", directions[better]);
    put_labels(labels);
    end_line();
}

void report_buckets(const char *name, const char *unit, const struct bucket *buckets, size_t count,
                    const char *labels)
{
    begin_line("histogram");
    put_field("name", name);
    put_field("unit", unit);
    put_labels(labels);
    printf(",\"buckets\":[");
    for (size_t i = 0; i < count; i++)
        printf("%s[%.6g,%.6g,%" PRIu64 "]", i ? "," : "", buckets[i].from, buckets[i].to,
               buckets[i].count);
    putchar(']');
    end_line();
}

void report_fact(const char *name, const char *format, ...)
{
    char value[MESSAGE_SIZE];
    FORMAT_INTO(value, sizeof value, format);
    begin_line("fact");
    put_field("name", name);
    put_field("value", value);
    end_line();
}

void report_done(void)
{
    begin_line("done");
    end_line();
}

static _Noreturn void stop(int status, const char *message, const char *hint)
{
    /* Never unlocked: when several threads fail at once, the first has the last word. */
    flockfile(stdout);
    begin_line("error");
    put_field("message", message);
    if (hint)
        put_field("hint", hint);
    end_line();
    _exit(status);
}

void fail(const char *format, ...)
{
    char message[MESSAGE_SIZE];
    FORMAT_INTO(message, sizeof message, format);
    stop(EXIT_FAILED, message, NULL);
}

void fail_errno(const char *format, ...)
{
    const char *cause = strerror(errno);
    char message[MESSAGE_SIZE];
    FORMAT_INTO(message, sizeof message, format);
    fail("%s: %s", message, cause);
}

void fail_with_hint(const char *hint, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    FORMAT_INTO(message, sizeof message, format);
    stop(EXIT_FAILED, message, hint);
}

void refuse(const char *format, ...)
{
    char message[MESSAGE_SIZE];
    FORMAT_INTO(message, sizeof message, format);
    stop(EXIT_REFUSED, message, NULL);
}
