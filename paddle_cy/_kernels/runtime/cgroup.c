/* Reads the cgroup quota. */
#include "cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { PATH_BYTES = 1024 };

/* Leaves the numbers alone where the file is missing or says "max". */
static void read_numbers(const char *folder, const char *name, long long *first, long long *second)
{
    char path[PATH_BYTES + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    long long numbers[2];
    int count = fscanf(file, "%lld %lld", &numbers[0], &numbers[1]);
    if (count >= 1)
        *first = numbers[0];
    if (count == 2 && second)
        *second = numbers[1];
    fclose(file);
}

static long long folder_cpus(const char *folder)
{
    long long quota = 0, period = 0;
    read_numbers(folder, "cpu.max", &quota, &period);
    read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
    read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

int pc_cgroup_cpus(const char *membership, const char *root)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT_MAX;
    long long cpus = INT_MAX;
    char line[PATH_BYTES], folder[PATH_BYTES];
    while (fgets(line, sizeof line, file)) {
        /* "id:controllers:/group". Version 2 names no controllers; version 1 mounts under their names. */
        line[strcspn(line, "\n")] = 0;
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = 0;
        if (*controllers && !strstr(controllers, "cpu"))
            continue;
        /* A container sees its own group at the root, whatever path is listed. */
        for (;;) {
            if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) < PATH_BYTES) {
                long long limit = folder_cpus(folder);
                cpus = limit < cpus ? limit : cpus;
            }
            char *slash = strrchr(group, '/');
            if (!slash)
                break;
            *slash = 0;
        }
    }
    fclose(file);
    return (int)cpus;
}
