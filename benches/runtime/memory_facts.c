/* What the kernel gave for a region, which may not be what was asked for. */
#include "memory.h"

#include "report.h"

#include <linux/mempolicy.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NODE_SAMPLES = 256 };

static size_t transparent_bytes_in(const struct region *region)
{
    FILE *smaps = fopen("/proc/self/smaps", "r");
    if (!smaps)
        fail_errno("cannot read /proc/self/smaps");
    uintptr_t base = (uintptr_t)region->base;
    size_t total = 0, kib;
    bool inside = false;
    char line[512];
    while (fgets(line, sizeof line, smaps)) {
        unsigned long start, end;
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            inside = start < base + region->bytes && end > base;
        else if (inside && (sscanf(line, "AnonHugePages: %zu", &kib) == 1 ||
                            sscanf(line, "ShmemPmdMapped: %zu", &kib) == 1))
            total += kib << 10;
    }
    fclose(smaps);
    return total;
}

static void report_pages(const struct region *region)
{
    if (region->backing.pages == PAGES_HUGETLB) {
        report_fact("pages", "%zu KiB reserved", region->backing.huge_page_bytes >> 10);
        return;
    }
    size_t huge = transparent_bytes_in(region);
    if (huge == 0)
        report_fact("pages", "%zu KiB", base_page_bytes() >> 10);
    else if (huge >= region->bytes)
        report_fact("pages", "%zu KiB transparent", transparent_page_bytes() >> 10);
    else
        report_fact("pages", "%zu KiB transparent for %zu%%, the rest %zu KiB",
                    transparent_page_bytes() >> 10, 100 * huge / region->bytes,
                    base_page_bytes() >> 10);
}

static void report_nodes(const struct region *region)
{
    bool seen[MAX_NODES] = {0};
    for (size_t i = 0; i < NODE_SAMPLES; i++) {
        char *address = (char *)region->base + region->bytes / NODE_SAMPLES * i;
        int node = LOCAL_NODE;
        syscall(SYS_get_mempolicy, &node, NULL, 0, address, MPOL_F_NODE | MPOL_F_ADDR);
        if (node >= 0 && node < MAX_NODES)
            seen[node] = true;
    }
    char nodes[NODE_SAMPLES * sizeof "1023,"] = "unknown";
    int used = 0;
    for (int node = 0; node < MAX_NODES; node++)
        if (seen[node])
            used += sprintf(nodes + used, "%s%d", used ? "," : "", node);
    report_fact("memory_nodes", "%s", nodes);
}

void region_report(const struct region *region)
{
    report_pages(region);
    report_nodes(region);
}
