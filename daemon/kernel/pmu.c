#include "kernel/pmu.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/file.h"

static bool read_attribute(const char *directory, const char *pmu, const char *attribute,
                           char *text, size_t size)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s/%s", directory, pmu, attribute);
    return file_read_text(AT_FDCWD, path, text, size) == 0 && text[0];
}

/* `text` is like "0-3,8,10-11". */
static void parse_cpus(const char *text, struct pmu *pmu)
{
    while (*text >= '0' && *text <= '9') {
        char *end;
        unsigned long first = strtoul(text, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

        for (unsigned long cpu = first; cpu <= last && cpu < PMU_CPUS_MAX; cpu++)
            pmu->cpus[cpu / 8] |= 1U << cpu % 8;
        text = end + (*end == ',');
    }
}

/* A core PMU is called "cpu" or has a file `cpus`; those of a socket have `cpumask` instead. */
static bool read_core_pmu(const char *directory, const char *name, struct pmu *pmu)
{
    char type[16], cpus[PMU_CPUS_MAX * sizeof("8191")];
    bool lists_cpus = read_attribute(directory, name, "cpus", cpus, sizeof(cpus));

    if ((!lists_cpus && strcmp(name, "cpu") != 0) ||
        !read_attribute(directory, name, "type", type, sizeof(type)))
        return false;
    *pmu = (struct pmu){.type = strtoul(type, NULL, 10)};
    snprintf(pmu->name, sizeof(pmu->name), "%s", name);
    if (lists_cpus)
        parse_cpus(cpus, pmu);
    else
        memset(pmu->cpus, 0xff, sizeof(pmu->cpus));
    return true;
}

static int compare_types(const void *one, const void *other)
{
    const struct pmu *left = one, *right = other;

    return (left->type > right->type) - (left->type < right->type);
}

void pmu_scan(const char *directory, struct pmus *pmus)
{
    DIR *entries = opendir(directory);
    const struct dirent *entry;

    pmus->count = 0;
    if (!entries)
        return;
    while (pmus->count < PMUS_MAX && (entry = readdir(entries)))
        pmus->count += read_core_pmu(directory, entry->d_name, &pmus->list[pmus->count]);
    closedir(entries);
    qsort(pmus->list, pmus->count, sizeof(pmus->list[0]), compare_types);
}

static const struct pmu *pmu_of(const struct pmus *pmus, unsigned cpu)
{
    for (size_t i = 0; i < pmus->count && cpu < PMU_CPUS_MAX; i++) {
        if (pmus->list[i].cpus[cpu / 8] & 1U << cpu % 8)
            return &pmus->list[i];
    }
    return NULL;
}

bool pmu_serves(const struct pmus *pmus, unsigned cpu)
{
    return pmus->count < 2 || pmu_of(pmus, cpu);
}

int pmu_describe(const struct pmus *pmus, const struct event *event, unsigned cpu,
                 struct perf_event_attr *attr)
{
    const struct pmu *pmu = pmu_of(pmus, cpu);

    *attr = (struct perf_event_attr){
        .size = sizeof(*attr),
        .type = event->type,
        .config = event->config,
        .config1 = event->config1,
        .config2 = event->config2,
        .exclude_user = event->exclude_user,
        .exclude_kernel = event->exclude_kernel,
        .exclude_hv = event->exclude_user || event->exclude_kernel,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    if (event->type == PERF_TYPE_SOFTWARE || pmus->count < 2)
        return 0;
    if (!pmu || (event->cpu_specific && event->type != pmu->type))
        return -ENOENT;
    if (event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_HW_CACHE)
        attr->config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
    else
        attr->type = pmu->type;
    return 0;
}

static int open_attr(struct perf_event_attr *attr, const struct pmu_request *request)
{
    long fd = syscall(SYS_perf_event_open, attr, request->own_thread ? 0 : -1,
                      request->own_thread ? -1 : (int)request->cpu, request->group_fd,
                      PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : (int)fd;
}

int pmu_open(const struct pmus *pmus, const struct pmu_request *request)
{
    struct perf_event_attr attr;
    int result = pmu_describe(pmus, request->event, request->cpu, &attr);

    if (result < 0)
        return result;
    attr.pinned = request->pinned;
    /* With PERF_SAMPLE_PERIOD, a software counter would be sampled at every event. */
    attr.sample_period = request->sample_period;
    attr.disabled = request->sample_period != 0;
    result = open_attr(&attr, request);
    /* Before Linux 6.6, arm64 takes no PMU type in `config`, and finds the PMU by the CPU. */
    if (result == -ENOENT && attr.config != request->event->config) {
        attr.config = request->event->config;
        result = open_attr(&attr, request);
    }
    return result;
}

int pmu_read(int fd, struct pmu_reading *reading)
{
    ssize_t length = read(fd, reading, sizeof(*reading));

    if (length < 0)
        return -errno;
    return length == sizeof(*reading) ? 0 : -EBUSY;
}
