#include "target/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/memory.h"
#include "target/harvest.h"
#include "target/lookup.h"
#include "target/maps.h"
#include "target/proc.h"

/* Mappings and threads come and go while we look. */
#define SCAN_ATTEMPTS 4

struct scan {
    struct target_cache *cache;
    pid_t pid, tid;
    bool last_attempt;
    struct target *target;
    struct stat exe;
    size_t site_count;
    size_t ghc_image; /* the index of the image that has the runtime */
    uint64_t ghc_bias;
    bool ghc_twice;
    struct harvest harvest;
};

static bool same_file(const struct stat *status, dev_t device, ino_t inode)
{
    return status->st_dev == device && status->st_ino == inode;
}

void target_add_note(struct target *target, const char note[TARGET_NOTE_MAX])
{
    for (size_t i = 0; i < target->note_count; i++) {
        if (strcmp(target->notes[i], note) == 0)
            return;
    }
    if (target->note_count < TARGET_NOTES_MAX)
        memcpy(target->notes[target->note_count++], note, TARGET_NOTE_MAX);
    else
        strcpy(target->notes[TARGET_NOTES_MAX - 1], "there are further problems, too");
}

static void add_note(struct target *target, const struct mapping *mapping, const char *problem)
{
    char note[TARGET_NOTE_MAX];

    snprintf(note, sizeof(note), "%.80s %s", strrchr(mapping->path, '/') + 1, problem);
    target_add_note(target, note);
}

static void add_ghc(struct scan *scan, const struct mapping *mapping, size_t image,
                    struct findings *findings)
{
    uint64_t bias = mapping->start - mapping->offset - findings->code_shift;
    struct ghc_runtime *ghc = findings->ghc;

    if (scan->target->ghc) {
        scan->ghc_twice |= image != scan->ghc_image || bias != scan->ghc_bias;
        return;
    }
    if (ghc->events_flag_address)
        ghc->events_flag_address += bias;
    if (ghc->label_table_address)
        ghc->label_table_address += bias;
    scan->ghc_image = image;
    scan->ghc_bias = bias;
    scan->target->ghc = ghc;
    findings->ghc = NULL;
}

/* Takes over the sites, unless the file has an image already. Gives the image's index. */
static int add_image(struct scan *scan, int path_fd, const struct stat *status,
                     struct findings *findings)
{
    struct target *target = scan->target;

    for (size_t i = 0; i < target->image_count; i++) {
        if (same_file(status, target->images[i].device, target->images[i].inode))
            return (int)i;
    }
    scan->site_count += findings->site_count;
    if (findings->too_many_sites || scan->site_count > TARGET_SITES_MAX)
        return -E2BIG;

    struct image image = {maps_open(path_fd), status->st_dev, status->st_ino, findings->sites,
                          findings->site_count};

    if (image.fd < 0)
        return image.fd;
    findings->sites = NULL;
    target->has_markers |= findings->has_markers;
    target->images = memory_resize(target->images, target->image_count + 1, sizeof(image));
    target->images[target->image_count] = image;
    return (int)target->image_count++;
}

static int scan_file(struct scan *scan, const struct mapping *mapping, int path_fd)
{
    struct findings findings;
    struct stat status;

    if (fstat(path_fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return 0;

    bool is_program = same_file(&status, scan->exe.st_dev, scan->exe.st_ino);
    int result =
        lookup_findings(scan->cache, scan->tid, mapping, path_fd, &status, NULL, &findings);

    if (result < 0)
        return result;
    result = harvest_file(&scan->harvest, scan->cache, scan->tid, mapping, path_fd, &status,
                          is_program, &findings, scan->target);
    if (findings.problem[0])
        add_note(scan->target, mapping, findings.problem);
    if (is_program)
        memcpy(scan->target->build_id, findings.link.build_id, sizeof(findings.link.build_id));
    if (result == 0 && findings.site_count)
        result = add_image(scan, path_fd, &status, &findings);
    if (result >= 0 && findings.ghc)
        add_ghc(scan, mapping, findings.site_count ? (size_t)result : SIZE_MAX, &findings);
    findings_clear(&findings);
    return result < 0 ? result : 0;
}

/* A file that cannot be read is a note. A shortage on our side, or a lack of rights, fails. */
static int scan_mapping(struct scan *scan, const struct mapping *mapping)
{
    int path_fd = maps_locate(scan->tid, mapping);
    char problem[TARGET_REASON_MAX];

    if (path_fd == -ENOENT && scan->last_attempt && proc_live_thread(scan->pid) == scan->tid) {
        add_note(scan->target, mapping, "was unmapped during the scan");
        return 0;
    }
    if (path_fd < 0)
        return path_fd;

    int result = scan_file(scan, mapping, path_fd);

    close(path_fd);
    if (result == 0 || result == -E2BIG || result == -EMFILE || result == -ENFILE)
        return result;
    snprintf(problem, sizeof(problem), "cannot be read (%s), so it is not traced",
             strerror(-result));
    add_note(scan->target, mapping, problem);
    return 0;
}

/* Thread ids and register tables of two runtimes cannot be told apart. */
static void refuse_ghc(struct target *target)
{
    size_t kept_images = 0;

    *target->ghc = (struct ghc_runtime){
        .refused = "the process holds more than one GHC runtime, whose threads cannot be told "
                   "apart"};
    for (size_t i = 0; i < target->image_count; i++) {
        struct image image = target->images[i];
        size_t kept = 0;

        for (size_t j = 0; j < image.site_count; j++) {
            if (image.sites[j].kind < SITE_GHC_EVENT || image.sites[j].kind > SITE_GHC_GC_END)
                image.sites[kept++] = image.sites[j];
        }
        image.site_count = kept;
        if (kept) {
            target->images[kept_images++] = image;
        } else {
            close(image.fd);
            free(image.sites);
        }
    }
    target->image_count = kept_images;
}

/* A kernel thread has no executable, and that is no failure. */
static void describe(struct scan *scan)
{
    struct target *target = scan->target;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/exe", scan->pid, scan->tid);
    if (readlink(path, target->exe, sizeof(target->exe) - 1) < 0 || stat(path, &scan->exe) < 0)
        scan->exe = (struct stat){0};
    proc_comm(scan->pid, target->comm, sizeof(target->comm));
}

static int scan_process(struct scan *scan)
{
    struct maps maps;

    scan->tid = proc_live_thread(scan->pid);
    if (scan->tid < 0)
        return -ESRCH;
    describe(scan);

    int result = maps_read(scan->pid, scan->tid, &maps);

    scan->harvest.maps = &maps;
    for (size_t i = 0; result == 0 && i < maps.count; i++)
        result = scan_mapping(scan, &maps.items[i]);
    scan->harvest.maps = NULL;
    maps_clear(&maps);
    /* A thread that ends shows an empty or partial list, and is refused to all but root. */
    if (proc_live_thread(scan->pid) != scan->tid)
        return -ESRCH;
    if (result == 0 && scan->ghc_twice)
        refuse_ghc(scan->target);
    return result == -ENOENT ? -ESRCH : result;
}

static int explain(struct failure *failure, int code, pid_t pid)
{
    if (code == -ESRCH)
        return failure_set(failure, code, "no such process: %d", pid);
    if (code == -EPERM || code == -EACCES)
        return failure_set(failure, -EPERM,
                           "not permitted to read the files of process %d: run perfd as root, or "
                           "with CAP_SYS_ADMIN, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
                           pid);
    if (code == -E2BIG)
        return failure_set(
            failure, code,
            "process %d has more than %d probe sites or %d mappings of code: put "
            "markers that are inlined many times into a function of their own, or ask "
            "for fewer functions",
            pid, TARGET_SITES_MAX, MAPS_MAX);
    return failure_set(failure, code, "cannot read the files of process %d: %s", pid,
                       strerror(-code));
}

int target_scan_for(struct target_cache *cache, pid_t pid, const struct target_request *request,
                    struct target **target, struct failure *failure)
{
    int result = -ESRCH, refusal = 0;

    *target = NULL;
    for (int attempt = 1; result == -ESRCH && attempt <= SCAN_ATTEMPTS; attempt++) {
        struct scan scan = {.cache = cache, .pid = pid, .last_attempt = attempt == SCAN_ATTEMPTS};

        scan.target = memory_zeroed(1, sizeof(*scan.target));
        scan.harvest.request = request;
        result = scan_process(&scan);
        if (result == 0)
            refusal = harvest_finish(&scan.harvest, pid, scan.target, failure);
        harvest_clear(&scan.harvest);
        if (result == 0 && !refusal)
            *target = scan.target;
        else
            target_free(scan.target);
    }
    return result < 0 ? explain(failure, result, pid) : refusal;
}

int target_scan(struct target_cache *cache, pid_t pid, struct target **target,
                struct failure *failure)
{
    static const struct wanted nothing;

    return target_scan_for(cache, pid, &(struct target_request){.wanted = &nothing}, target,
                           failure);
}

void target_free(struct target *target)
{
    if (!target)
        return;
    for (size_t i = 0; i < target->image_count; i++) {
        close(target->images[i].fd);
        free(target->images[i].sites);
    }
    for (size_t i = 0; i < target->name_count; i++)
        free(target->names[i]);
    free(target->names);
    free(target->calls);
    free(target->images);
    free(target->ghc);
    free(target);
}
