#include "session/cover.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel/probes.h"
#include "lib/file.h"
#include "lib/identity.h"
#include "lib/log.h"
#include "lib/maps.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "runtime/breakpoints.h"
#include "session/debuggers.h"
#include "session/parts.h"
#include "session/session.h"

/* With fewer processes of a file, the kernel's searches take less time than its grace periods. */
#define CROWD_MIN 128
#define PROC_PID_INIT_INO 0xEFFFFFFCU /* of the host's pid namespace */

/* That of one file. */
struct cover {
    struct site_place *places;
    size_t place_count;
    struct probes *probes;
    /* The processes' own records go before their breakpoints do, so these stand in. */
    struct probes **records;
    size_t record_count;
    struct cover *next;
};

struct crowd {
    struct {
        uint64_t device, inode;
    } file;
    const struct image *image;
    pid_t pid; /* of which it is */
    unsigned size;
    UT_hash_handle hh;
};

/* Through an overlay, one file has several devices, and other high bits in its inode's number. */
static bool may_be(const struct mapping *mapping, const struct image *image)
{
    return !mapping->shared && (uint32_t)mapping->inode == (uint32_t)image->inode;
}

static bool are_namesakes(pid_t one, pid_t other)
{
    char name[16], other_name[16];

    proc_comm(one, name, sizeof(name));
    proc_comm(other, other_name, sizeof(other_name));
    return strcmp(name, other_name) == 0;
}

/*
 * Drops the sites at which that process has no breakpoint. Returns whether it maps the file. One
 * whose mappings perfd may not read is judged by whether it has the name of `member`, which does.
 */
static bool keep_common_sites(struct image *image, pid_t member, pid_t pid)
{
    char path[64], *line = NULL;
    size_t line_size = 0;
    pid_t tid = proc_live_thread(pid);
    SCOPED_FD memory_fd = -1;
    bool maps_it = false;
    FILE *maps;

    if (tid < 0)
        return false;
    snprintf(path, sizeof(path), "/proc/%d/task/%d/maps", pid, tid);
    if (!(maps = fopen(path, "re"))) {
        if (errno == EACCES ? are_namesakes(pid, member) : errno != ENOENT && errno != ESRCH)
            image->site_count = 0;
        return false;
    }
    while (getline(&line, &line_size, maps) > 0) {
        struct mapping mapping;
        size_t kept = 0;

        if (!maps_parse(line, &mapping) || !may_be(&mapping, image))
            continue;
        if (!maps_it)
            memory_fd = proc_open_memory(pid, false);
        maps_it = true;
        for (const struct site *site = image->sites; site < image->sites + image->site_count;
             site++) {
            if (mapping.writable || site->offset - mapping.offset >= mapping.end - mapping.start ||
                breakpoints_has(image->fd, memory_fd, &mapping, site->offset))
                image->sites[kept++] = *site;
        }
        image->site_count = kept;
    }
    free(line);
    fclose(maps);
    return maps_it;
}

/* Leaves in `pids` those that map the file, and returns how many they are. */
static size_t find_mappers(struct image *image, pid_t member, pid_t *pids, size_t count)
{
    size_t mappers = 0;

    for (size_t i = 0; i < count && image->site_count; i++) {
        if (keep_common_sites(image, member, pids[i]))
            pids[mappers++] = pids[i];
    }
    return mappers;
}

static struct cover *cover_image(struct manager *manager, struct image *image, pid_t member)
{
    struct probe_plan plan = {
        .images = image, .image_count = 1, .record_prefix = manager->record_prefix};
    struct cover *cover = memory_zeroed(1, sizeof(*cover));
    struct failure failure;
    size_t count;
    pid_t *pids = identity_list_pids(&count);

    count = find_mappers(image, member, pids, count);
    if (count && image->site_count &&
        !probes_attach(manager->kernel, &plan, &cover->probes, &failure)) {
        cover->places = site_places(image, 1, &cover->place_count);
        cover->records = memory_zeroed(count, sizeof(struct probes *));
        while (cover->record_count < count) {
            plan.pid = pids[cover->record_count];
            cover->records[cover->record_count++] = probes_record(&plan);
        }
    } else {
        free(cover);
        cover = NULL;
    }
    free(pids);
    return cover;
}

static struct cover *cover_crowd(struct manager *manager, const struct crowd *crowd)
{
    size_t count;
    struct site_place *places = site_places(crowd->image, 1, &count);
    struct target *found = breakpoints_find(crowd->pid, places, count);
    size_t probed = found->image_count ? found->images->site_count : 0;
    struct cover *cover =
        found->image_count ? cover_image(manager, found->images, crowd->pid) : NULL;

    if (!cover || cover->place_count < probed)
        log_info("%u traced processes share a file with one that lacks some of their probes, so "
                 "stopping may be slow",
                 crowd->size);
    target_free(found);
    free(places);
    return cover;
}

static void count_in(struct crowd **crowds, const struct image *image, pid_t pid)
{
    struct crowd *crowd, key = {{image->device, image->inode}, image, .pid = pid};

    HASH_FIND(hh, *crowds, &key.file, sizeof(key.file), crowd);
    if (!crowd) {
        crowd = memory_zeroed(1, sizeof(*crowd));
        *crowd = key;
        HASH_ADD(hh, *crowds, file, sizeof(crowd->file), crowd);
    }
    crowd->size++;
}

static bool sees_every_process(void)
{
    struct stat namespace;

    return stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == PROC_PID_INIT_INO;
}

struct cover *cover_place(struct manager *manager)
{
    struct crowd *crowds = NULL, *crowd, *next;
    struct cover *covers = NULL;

    if (!probes_outlive_anchor(manager->kernel) || !sees_every_process())
        return NULL;
    for (struct session *session = manager->sessions; session; session = session->next) {
        const struct target *target = session->probes.target;

        for (size_t i = 0; session_is_tracing(session) && target && i < target->image_count; i++)
            count_in(&crowds, &target->images[i], session->tracee.pid);
    }
    HASH_ITER(hh, crowds, crowd, next) {
        struct cover *cover = crowd->size >= CROWD_MIN ? cover_crowd(manager, crowd) : NULL;

        if (cover)
            LL_PREPEND(covers, cover);
        HASH_DEL(crowds, crowd); // NOLINT(clang-analyzer-unix.Malloc)
        free(crowd);
    }
    return covers;
}

/* A debugger may have come since a process's own probes were closed: see debuggers.h. */
static void spare_debugged(struct manager *manager, const struct cover *cover, pid_t pid)
{
    struct target *found = breakpoints_find(pid, cover->places, cover->place_count);
    struct probe_plan silent = {.pid = pid,
                                .anchor_tid = proc_live_thread(pid),
                                .images = found->images,
                                .image_count = found->image_count,
                                .record_prefix = manager->record_prefix};
    struct failure failure;
    struct probes *probes;

    if (found->image_count && silent.anchor_tid > 0 &&
        probes_attach(manager->kernel, &silent, &probes, &failure) == 0)
        debuggers_keep(manager->debuggers, probes);
    target_free(found);
}

void cover_remove(struct manager *manager, struct cover *cover)
{
    for (struct cover *next; cover; cover = next) {
        size_t count;
        pid_t *pids = identity_list_pids(&count);

        for (size_t i = 0; i < count; i++) {
            if (proc_debugger(pids[i]))
                spare_debugged(manager, cover, pids[i]);
        }
        probes_close(cover->probes);
        while (cover->record_count)
            probes_close(cover->records[--cover->record_count]);
        next = cover->next;
        free(pids);
        free(cover->records);
        free(cover->places);
        free(cover);
    }
}
