/*
 * Strict key=value arguments. A benchmark asks for each of its keys, then calls args_finish.
 * Anything malformed, out of range, repeated or unknown ends the program with status 2.
 */
#pragma once

#include "cpus.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_ARGS = 64 };

struct args {
    int count;
    char **words;
    bool used[MAX_ARGS];
};

struct args args_parse(int count, char **words);

/* The value as given, or `fallback`, which may be NULL. */
const char *args_text(struct args *args, const char *key, const char *fallback);

/* A whole number, which may end in K, M or G for a power of 1024. */
uint64_t args_number(struct args *args, const char *key, uint64_t fallback, uint64_t min,
                     uint64_t max);

/* Nanoseconds, from the key `ms`. */
uint64_t args_duration(struct args *args, uint64_t fallback_ms);

/* The value's position in `choices`, written "first|second"; 0 where the key is absent. */
int args_choice(struct args *args, const char *key, const char *choices);

/* A required list such as "4,132,8-11". Order and repeats are kept. */
struct cpu_list args_cpus(struct args *args, const char *key, int min_count);

void args_finish(const struct args *args);

/* Reads the whole of `text` as args_number does. */
bool parse_number(const char *text, uint64_t *number);
