/* The ready message: the machine as this kernel sees it. */
#include "agent.h"

#include <dirent.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_CACHES 8

/* A file's text, or "" if there is none. It lasts until the next call. */
__attribute__((format(printf, 1, 2))) static char *text_of(const char *format, ...)
{
    static char text[8192];
    char path[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    read_text(path, text, sizeof text);
    return text;
}

/* The value on the line "label : value". */
static const char *labelled(char *text, const char *label)
{
    char *value = strstr(text, label);

    if (!value)
        return "";
    value += strlen(label);
    value += strspn(value, " \t:");
    value[strcspn(value, "\n")] = 0;
    return value;
}

/* The choice in "always [madvise] never", or else the whole text. */
static const char *chosen(char *text)
{
    char *bracket = strchr(text, '[');

    if (!bracket)
        return text;
    bracket[strcspn(bracket, "]")] = 0;
    return bracket + 1;
}

static void reply_text(const char *key, const char *text)
{
    fprintf(reply, ",\"%s\":", key);
    reply_string(text, strlen(text));
}

static const char *l3_cpus(int cpu)
{
    for (int index = MAX_CACHES; index--;)
        if (atoi(text_of(CPUS "/cpu%d/cache/index%d/level", cpu, index)) == 3)
            return text_of(CPUS "/cpu%d/cache/index%d/shared_cpu_list", cpu, index);
    return "";
}

static void reply_cpus(void)
{
    const char *separator = "";
    long count = sysconf(_SC_NPROCESSORS_CONF);

    fputs(",\"cpus\":[", reply);
    for (int cpu = 0; cpu < count; cpu++) {
        const char *socket = text_of(CPUS "/cpu%d/topology/physical_package_id", cpu);

        if (!*socket)
            continue; /* offline */
        fprintf(reply, "%s{\"id\":%d,\"socket\":%d", separator, cpu, atoi(socket));
        reply_text("siblings", text_of(CPUS "/cpu%d/topology/thread_siblings_list", cpu));
        reply_text("l3", l3_cpus(cpu));
        putc('}', reply);
        separator = ",";
    }
    putc(']', reply);
}

static void reply_cells(void)
{
    fputs(",\"cells\":[", reply);
    for (int node = 0; node_exists(node); node++) {
        fprintf(reply, "%s{\"id\":%d,\"memory_kib\":%ld", node ? "," : "", node,
                atol(labelled(text_of(NODES "/node%d/meminfo", node), "MemTotal")));
        reply_text("cpus", text_of(NODES "/node%d/cpulist", node));
        char *distances = text_of(NODES "/node%d/distance", node);

        for (char *space = distances; (space = strchr(space, ' '));)
            *space = ',';
        fprintf(reply, ",\"distances\":[%s]}", distances);
    }
    putc(']', reply);
}

static void reply_setting(const char *name, const char *path)
{
    const char *value = chosen(text_of("%s", path));

    if (*value && strcmp(value, "(null)"))
        reply_text(name, value);
}

static void reply_vulnerabilities(void)
{
    DIR *folder = opendir(CPUS "/vulnerabilities");
    char name[300];

    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.')
            continue;
        snprintf(name, sizeof name, "vulnerability.%s", entry->d_name);
        reply_text(name, text_of(CPUS "/vulnerabilities/%s", entry->d_name));
    }
    closedir(folder);
}

static void reply_settings(void)
{
    const char *clock = text_of("/sys/devices/system/clocksource/clocksource0/current_clocksource");

    fputs(",\"settings\":{\"clocksource\":", reply);
    /* The TSC goes by this name until its calibration is refined, a second after boot. */
    if (!strcmp(clock, "tsc-early"))
        clock = "tsc";
    reply_string(clock, strlen(clock));
    reply_setting("thp", "/sys/kernel/mm/transparent_hugepage/enabled");
    reply_setting("thp_defrag", "/sys/kernel/mm/transparent_hugepage/defrag");
    reply_setting("numa_balancing", "/proc/sys/kernel/numa_balancing");
    reply_setting("cpuidle", CPUS "/cpuidle/current_driver");
    reply_setting("cpuidle_governor", CPUS "/cpuidle/current_governor_ro");
    reply_setting("isolated", CPUS "/isolated");
    reply_setting("nohz_full", CPUS "/nohz_full");
    reply_vulnerabilities();
    putc('}', reply);
}

void reply_ready(void)
{
    fprintf(reply, "{\"type\":\"ready\",\"view\":{\"memory_kib\":%ld",
            atol(labelled(text_of("/proc/meminfo"), "MemTotal")));
    reply_text("kernel", text_of("/proc/sys/kernel/osrelease"));
    reply_text("cmdline", text_of("/proc/cmdline"));
    reply_text("cpu_model", labelled(text_of("/proc/cpuinfo"), "model name"));
    reply_cpus();
    reply_cells();
    reply_settings();
    putc('}', reply);
    reply_end();
}
