#include "args.h"

#include "clock.h"
#include "report.h"

#include <inttypes.h>
#include <string.h>

static int key_length(const char *word)
{
    return (int)strcspn(word, "=");
}

struct args args_parse(int count, char **words)
{
    if (count > MAX_ARGS)
        refuse("more than %d arguments", MAX_ARGS);
    for (int i = 0; i < count; i++) {
        int length = key_length(words[i]);
        if (length == 0 || words[i][length] != '=')
            refuse("expected key=value, found '%s'", words[i]);
        for (int earlier = 0; earlier < i; earlier++)
            if (strncmp(words[earlier], words[i], length + 1) == 0)
                refuse("%.*s is given twice", length, words[i]);
    }
    return (struct args){.count = count, .words = words};
}

const char *args_text(struct args *args, const char *key, const char *fallback)
{
    size_t length = strlen(key);
    for (int i = 0; i < args->count; i++) {
        if (strncmp(args->words[i], key, length) == 0 && args->words[i][length] == '=') {
            args->used[i] = true;
            return args->words[i] + length + 1;
        }
    }
    return fallback;
}

/* Unlike strtoull, this takes no sign and no space. */
static bool take_digits(const char **text, uint64_t *number)
{
    const char *start = *text;
    for (*number = 0; **text >= '0' && **text <= '9'; ++*text)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, **text - '0', number))
            return false;
    return *text != start;
}

bool parse_number(const char *text, uint64_t *number)
{
    static const char suffixes[] = "KMG";
    if (!take_digits(&text, number))
        return false;
    if (*text == '\0')
        return true;
    const char *suffix = strchr(suffixes, *text);
    return suffix && text[1] == '\0' &&
           !__builtin_mul_overflow(*number, UINT64_C(1024) << 10 * (suffix - suffixes), number);
}

uint64_t args_number(struct args *args, const char *key, uint64_t fallback, uint64_t min,
                     uint64_t max)
{
    const char *text = args_text(args, key, NULL);
    uint64_t number;
    if (!text)
        return fallback;
    if (!parse_number(text, &number) || number < min || number > max)
        refuse("%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", key, min, max,
               text);
    return number;
}

uint64_t args_duration(struct args *args, uint64_t fallback_ms)
{
    return args_number(args, "ms", fallback_ms, 1, 24 * 3600 * 1000) * NS_PER_MS;
}

int args_choice(struct args *args, const char *key, const char *choices)
{
    const char *text = args_text(args, key, NULL);
    if (!text)
        return 0;
    const char *choice = choices;
    for (int position = 0; *choice; position++) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncmp(choice, text, length) == 0)
            return position;
        choice += length + (choice[length] == '|');
    }
    refuse("%s must be one of %s, not '%s'", key, choices, text);
}

static bool take_range(const char **text, struct cpu_list *list)
{
    uint64_t first, last;
    if (!take_digits(text, &first))
        return false;
    last = first;
    if (**text == '-' && !(++*text, take_digits(text, &last)))
        return false;
    if (last < first || last >= MAX_CPUS || list->count + (last - first) >= MAX_CPUS)
        return false;
    while (first <= last)
        list->ids[list->count++] = (uint16_t)first++;
    return true;
}

struct cpu_list args_cpus(struct args *args, const char *key, int min_count)
{
    const char *text = args_text(args, key, NULL);
    if (!text)
        refuse("%s is required, as in %s=0,1", key, key);
    struct cpu_list list = {0};
    const char *rest = text;
    do {
        if (!take_range(&rest, &list) || (*rest != ',' && *rest != '\0'))
            refuse("%s must list CPUs below %d, as in 0,2-3, not '%s'", key, MAX_CPUS, text);
    } while (*rest++ == ',');
    if (list.count < min_count)
        refuse("%s must list at least %d CPUs, not '%s'", key, min_count, text);
    return list;
}

void args_finish(const struct args *args)
{
    for (int i = 0; i < args->count; i++)
        if (!args->used[i])
            refuse("unknown parameter '%.*s'", key_length(args->words[i]), args->words[i]);
}
