#include "kernel/probes.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "kernel/probe_record.h"
#include "kernel/uprobe_multi.h"
#include "lib/file.h"
#include "lib/identity.h"
#include "lib/memory.h"
#include "lib/proc.h"

#define UPROBE_PMU_TYPE "/sys/bus/event_source/devices/uprobe/type"
#define SEMAPHORE_SHIFT 32 /* of ref_ctr_offset in a perf uprobe's config */

#define RECORD_VERSION 1

/* The places follow. */
struct record_header {
    uint32_t version;
    int32_t pid;
    uint64_t start_ticks;
};

static void read_orphan(int fd, probe_record_reader *take, void *context)
{
    struct site_place *places = memory_zeroed(SITES_MAX, sizeof(*places));
    struct identity identity;
    struct record_header header;
    ssize_t bytes;

    if (read(fd, &header, sizeof(header)) == sizeof(header) && header.version == RECORD_VERSION &&
        identity_read(header.pid, &identity) == 0 && identity.start_ticks == header.start_ticks &&
        (bytes = read(fd, places, SITES_MAX * sizeof(*places))) > 0)
        take(context, header.pid, places, bytes / sizeof(*places));
    free(places);
}

void probe_record_take_orphans(const char *prefix, probe_record_reader *take, void *context)
{
    char pattern[PATH_MAX];
    glob_t found;

    snprintf(pattern, sizeof(pattern), "%s??????", prefix);
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        SCOPED_FD fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        size_t bytes;

        /*
         * Whoever could write the file could have probes put anywhere, so it must be perfd's own.
         * An empty one may be about to be locked.
         */
        if (file_is_own(fd, &bytes) && bytes && flock(fd, LOCK_EX | LOCK_NB) == 0) {
            read_orphan(fd, take, context);
            unlink(found.gl_pathv[i]);
        }
    }
    globfree(&found);
}

struct probes {
    pid_t pid;
    struct site_place *places;
    size_t place_count; /* 0 once some are closed */
    int record_fd;      /* or -1 */
    char *record_path;
    bool redundant;
    struct hooks *hooks;
    unsigned hook_sets;
    size_t count;
    int links[]; /* at most two per site */
};

static void remove_record(struct probes *probes)
{
    if (probes->record_fd >= 0)
        unlink(probes->record_path);
    file_close(&probes->record_fd);
    probes->record_fd = -1;
}

/* Its name is `prefix` and six more characters. The probes do without if it cannot be written. */
static void write_record(struct probes *probes, const char *prefix)
{
    struct record_header header = {RECORD_VERSION, probes->pid, 0};
    struct iovec parts[] = {{&header, sizeof(header)},
                            {probes->places, probes->place_count * sizeof(*probes->places)}};
    struct identity identity;

    if (identity_read(probes->pid, &identity))
        return;
    header.start_ticks = identity.start_ticks;
    probes->record_path = memory_format("%sXXXXXX", prefix);
    probes->record_fd = mkostemp(probes->record_path, O_CLOEXEC);
    if (flock(probes->record_fd, LOCK_EX) < 0 ||
        writev(probes->record_fd, parts, 2) != (ssize_t)(parts[0].iov_len + parts[1].iov_len))
        remove_record(probes);
}

static uint64_t cookie_of(const struct probe_plan *plan, const struct site *site)
{
    uint64_t cookie =
        COOKIE(plan->generation, plan->slot, site->kind, site->operand, site->stepped);

    return COOKIE_WITH_CLASS(COOKIE_WITH_INDEX(cookie, site->index), __builtin_ffs(site->detail));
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
    SCOPED_FD event = syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

    return event < 0 ? -errno : bpf_link_create(program_fd, event, BPF_PERF_EVENT, &options);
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
    char type[16];
    int error = file_read_line(UPROBE_PMU_TYPE, type, sizeof(type)) ? 0 : -EOPNOTSUPP;
    int pmu_type = (int)strtol(type, NULL, 10);

    for (size_t i = 0; !error && i < image->site_count; i++) {
        const struct site *site = &image->sites[i];
        int program_fd = kernel_program_fd(kernel, RUNTIME_OF_KIND(site->kind), false);

        error = add_link(probes, attach_perf(program_fd, pmu_type, path, plan->anchor_tid, site,
                                             cookie_of(plan, site)));
    }
    return error;
}

/* One link for each runtime that has sites in the image. */
static int attach_together(struct kernel *kernel, const struct probe_plan *plan,
                           const struct image *image, const char *path, struct probes *probes)
{
    uint64_t *offsets = memory_zeroed(3 * image->site_count, sizeof(*offsets));
    uint64_t *cookies = offsets + image->site_count, *semaphores = cookies + image->site_count;
    int error = 0;

    for (unsigned runtime = 0; !error && runtime < RUNTIME_COUNT; runtime++) {
        size_t count = 0;

        for (size_t i = 0; i < image->site_count; i++) {
            if (RUNTIME_OF_KIND(image->sites[i].kind) == runtime) {
                offsets[count] = image->sites[i].offset;
                semaphores[count] = image->sites[i].semaphore;
                cookies[count++] = cookie_of(plan, &image->sites[i]);
            }
        }
        if (count)
            error = add_link(probes,
                             uprobe_multi_attach(kernel_program_fd(kernel, runtime, true), path,
                                                 plan->pid, offsets, semaphores, cookies, count));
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
    return kernel_program_fd(kernel, RUNTIME_native, true) >= 0;
}

struct probes *probes_record(const struct probe_plan *plan)
{
    struct probes *probes;
    size_t site_count;
    struct site_place *places = site_places(plan->images, plan->image_count, &site_count);

    probes = memory_zeroed(1, sizeof(*probes) + 2 * site_count * sizeof(*probes->links));
    *probes = (struct probes){
        .pid = plan->pid, .places = places, .place_count = site_count, .record_fd = -1};
    if (plan->record_prefix && site_count)
        write_record(probes, plan->record_prefix);
    return probes;
}

int probes_attach(struct kernel *kernel, const struct probe_plan *plan, struct probes **result,
                  struct failure *failure)
{
    bool together = probes_outlive_anchor(kernel);
    struct probe_plan single = *plan;
    struct probes *probes = probes_record(plan);
    int error = plan->hook_sets ? hooks_hold(plan->hooks, plan->pid, plan->hook_sets, failure) : 0;

    if (error) {
        probes_close(probes);
        return error;
    }
    probes->hooks = plan->hooks;
    probes->hook_sets = plan->hook_sets;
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

static void release_hooks(struct probes *probes)
{
    if (probes && probes->hook_sets) {
        hooks_release(probes->hooks, probes->pid, probes->hook_sets);
        probes->hook_sets = 0;
    }
}

void probes_close(struct probes *probes)
{
    if (!probes)
        return;
    release_hooks(probes);
    while (probes->count)
        close(probes->links[--probes->count]);
    remove_record(probes);
    free(probes->record_path);
    free(probes->places);
    free(probes);
}

bool probes_close_unless_debugged(struct probes *probes)
{
    release_hooks(probes);
    /* Each link takes tens of milliseconds, in which a debugger can come. */
    while (probes_any(probes) && !probes->redundant) {
        if (proc_debugger(probes->pid))
            return false;
        probes->place_count = 0;
        close(probes->links[--probes->count]);
    }
    probes_close(probes);
    return true;
}

void probes_yield_to(struct probes *probes, const struct probes *other)
{
    if (probes && other && probes->pid == other->pid && probes->place_count &&
        probes->place_count == other->place_count)
        probes->redundant |= memcmp(probes->places, other->places,
                                    probes->place_count * sizeof(*probes->places)) == 0;
}

bool probes_are_redundant(const struct probes *probes)
{
    return probes->redundant;
}

bool probes_any(const struct probes *probes)
{
    return probes && probes->count;
}

unsigned probes_hooks(const struct probes *probes)
{
    return probes ? probes->hook_sets : 0;
}

pid_t probes_pid(const struct probes *probes)
{
    return probes->pid;
}
