#include "kernel/probes.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "kernel/uprobe_multi.h"
#include "support/memory.h"

#define UPROBE_PMU_TYPE "/sys/bus/event_source/devices/uprobe/type"
#define SEMAPHORE_SHIFT 32 /* of ref_ctr_offset in a perf uprobe's config */

struct probes {
    size_t count;
    int links[]; /* at most two per site */
};

static uint64_t cookie_of(const struct probe_plan *plan, const struct site *site)
{
    uint64_t cookie =
        COOKIE(plan->generation, plan->slot, site->kind, site->operand, site->stepped);

    return COOKIE_WITH_INDEX(cookie, site->index);
}

static int uprobe_pmu_type(void)
{
    FILE *file = fopen(UPROBE_PMU_TYPE, "re");
    char text[16];
    int type = -EOPNOTSUPP;

    if (file) {
        if (fgets(text, sizeof(text), file))
            type = (int)strtol(text, NULL, 10);
        fclose(file);
    }
    return type;
}

/* The link holds the event, so closing it removes the probe. */
static int attach_perf(int program_fd, int pmu_type, const char *path, pid_t tid,
                       const struct site *site, uint64_t cookie)
{
    struct perf_event_attr attributes = {.size = sizeof(attributes),
                                         .type = pmu_type,
                                         .config = (uint64_t)site->semaphore << SEMAPHORE_SHIFT,
                                         .config1 = (uintptr_t)path,
                                         .config2 = site->offset};
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    int event = syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC), link;

    if (event < 0)
        return -errno;
    link = bpf_link_create(program_fd, event, BPF_PERF_EVENT, &options);
    close(event);
    return link;
}

static int add_link(struct probes *probes, int link)
{
    if (link >= 0)
        probes->links[probes->count++] = link;
    return link < 0 ? link : 0;
}

static int attach_singly(struct kernel *kernel, const struct probe_plan *plan,
                         const struct image *image, const char *path, struct probes *probes)
{
    int pmu_type = uprobe_pmu_type(), error = pmu_type < 0 ? pmu_type : 0;

    for (size_t i = 0; !error && i < image->site_count; i++) {
        const struct site *site = &image->sites[i];

        error = add_link(probes, attach_perf(kernel_program_fd(kernel, site->kind, false), pmu_type,
                                             path, plan->anchor_tid, site, cookie_of(plan, site)));
    }
    return error;
}

/* One link for each program that the image's sites need. */
static int attach_together(struct kernel *kernel, const struct probe_plan *plan,
                           const struct image *image, const char *path, struct probes *probes)
{
    uint64_t *offsets = memory_zeroed(3 * image->site_count, sizeof(*offsets));
    uint64_t *cookies = offsets + image->site_count, *semaphores = cookies + image->site_count;
    int programs[SITE_KIND_COUNT], error = 0;

    for (unsigned kind = 0; kind < SITE_KIND_COUNT; kind++)
        programs[kind] = kernel_program_fd(kernel, kind, true);
    /* The kinds of one program are neighbours. */
    for (unsigned kind = 0; !error && kind < SITE_KIND_COUNT; kind++) {
        size_t count = 0;

        if (kind && programs[kind] == programs[kind - 1])
            continue;
        for (size_t i = 0; i < image->site_count; i++) {
            if (programs[image->sites[i].kind] == programs[kind]) {
                offsets[count] = image->sites[i].offset;
                semaphores[count] = image->sites[i].semaphore;
                cookies[count++] = cookie_of(plan, &image->sites[i]);
            }
        }
        if (count)
            error = add_link(probes, uprobe_multi_attach(programs[kind], path, plan->pid, offsets,
                                                         semaphores, cookies, count));
    }
    free(offsets);
    return error;
}

static int explain(int error, pid_t pid, struct failure *failure)
{
    if (error == -ESRCH)
        return failure_set(failure, error, "no such process: %d ended during the attach", pid);
    if (error == -EPERM || error == -EACCES)
        return failure_set(failure, -EPERM,
                           "not permitted to probe process %d; perfd needs root, or CAP_SYS_ADMIN "
                           "and CAP_SYS_PTRACE",
                           pid);
    return failure_set(failure, -EIO,
                       "the kernel refused a probe in process %d (%s); `perfctl doctor` checks "
                       "this host",
                       pid, strerror(-error));
}

bool probes_outlive_anchor(const struct kernel *kernel)
{
    return kernel_program_fd(kernel, SITE_MARK_START, true) >= 0;
}

int probes_attach(struct kernel *kernel, const struct probe_plan *plan, struct probes **result,
                  struct failure *failure)
{
    bool together = probes_outlive_anchor(kernel);
    struct probe_plan single = *plan;
    struct probes *probes;
    size_t site_count = 0;
    int error = 0;

    for (size_t i = 0; i < plan->image_count; i++)
        site_count += plan->images[i].site_count;
    probes = memory_zeroed(1, sizeof(*probes) + 2 * site_count * sizeof(*probes->links));
    /*
     * A link is bound to the main thread. Once that has ended the link still fires, but places no
     * breakpoints and protects none from removal. Silent perf uprobes on a live thread do that.
     */
    if (together)
        single.generation = 0;
    for (size_t i = 0; !error && i < plan->image_count; i++) {
        char path[32];

        snprintf(path, sizeof(path), "/proc/self/fd/%d", plan->images[i].fd);
        if (together)
            error = attach_together(kernel, plan, &plan->images[i], path, probes);
        if (!error && (!together || plan->anchor_tid != plan->pid))
            error = attach_singly(kernel, &single, &plan->images[i], path, probes);
    }
    if (error) {
        probes_close(probes);
        return explain(error, plan->pid, failure);
    }
    *result = probes;
    return 0;
}

void probes_close(struct probes *probes)
{
    for (size_t i = 0; probes && i < probes->count; i++)
        close(probes->links[i]);
    free(probes);
}
