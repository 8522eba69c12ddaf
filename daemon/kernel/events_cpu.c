#include "kernel/events_cpu.h"

#include <ctype.h>
#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdio.h>

/* libpfm4 makes no promise about threads. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

/* As `perf list` spells such names: lower case, with underscores. */
static void respell(char *name)
{
    for (; *name; name++)
        *name = *name == '-' ? '_' : tolower((unsigned char)*name);
}

static pfm_pmu_type_t pmu_type_of(int index)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    pfm_pmu_info_t pmu = {.size = sizeof(pmu)};

    if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS ||
        pfm_get_pmu_info(event.pmu, &pmu) != PFM_SUCCESS)
        return PFM_PMU_TYPE_UNKNOWN;
    return pmu.type;
}

static int encode(const char *name, struct event *event, struct failure *failure)
{
    struct perf_event_attr attr = {0};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof(request)};
    int result;

    if (pfm_initialize() != PFM_SUCCESS)
        return -ENOENT;
    snprintf(event->name, sizeof(event->name), "%s", name);
    respell(event->name);
    result =
        pfm_get_os_event_encoding(event->name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
    if (result == PFM_ERR_NOTFOUND || result == PFM_ERR_ATTR || result == PFM_ERR_UMASK)
        return -ENOENT;
    if (result != PFM_SUCCESS)
        return failure_set(failure, -EINVAL, "event \"%s\": %s", name, pfm_strerror(result));
    if (pmu_type_of(request.idx) == PFM_PMU_TYPE_UNCORE)
        return failure_set(failure, -EINVAL,
                           "event \"%s\" counts for a whole socket, not for a thread", name);
    if (pmu_type_of(request.idx) != PFM_PMU_TYPE_CORE)
        return -ENOENT;

    event->type = attr.type;
    event->config = attr.config;
    event->config1 = attr.config1;
    event->config2 = attr.config2;
    event->exclude_user = attr.exclude_user;
    event->exclude_kernel = attr.exclude_kernel;
    event->cpu_specific = true;
    return 0;
}

int events_cpu_find(const char *name, struct event *event, struct failure *failure)
{
    int result;

    pthread_mutex_lock(&library_lock);
    result = encode(name, event, failure);
    pthread_mutex_unlock(&library_lock);
    return result;
}

/* An event with unit masks is offered once with each, as it may be of no use without one. */
static void offer_event(struct nearest_name *nearest, int index)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    char name[EVENT_NAME_MAX];
    bool has_masks = false;

    if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof(mask)};

        if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        has_masks = true;
        snprintf(name, sizeof(name), "%s.%s", event.name, mask.name);
        respell(name);
        events_named_offer(nearest, name);
    }
    if (!has_masks) {
        snprintf(name, sizeof(name), "%s", event.name);
        respell(name);
        events_named_offer(nearest, name);
    }
}

bool events_cpu_offer_all(struct nearest_name *nearest)
{
    bool known = false;

    pthread_mutex_lock(&library_lock);
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX && pfm_initialize() == PFM_SUCCESS; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof(pmu)};

        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        known = true;
        for (int index = pmu.first_event; index >= 0; index = pfm_get_event_next(index))
            offer_event(nearest, index);
    }
    pthread_mutex_unlock(&library_lock);
    return known;
}
