#include "runtime/survey.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/maps.h"
#include "lib/memory.h"
#include "lib/proc.h"

/* Mappings and threads come and go while we look. */
#define SCAN_ATTEMPTS 4

#define OPS_OF(name) &name##_runtime,
static const struct runtime_ops *const runtimes[] = {RUNTIMES(OPS_OF)};

struct survey {
    struct runtime_scan scan; /* the part that the runtimes see */
    struct target_cache *cache;
    pid_t tid;
    bool last_attempt;
    struct stat exe;
    struct maps maps;
    size_t site_count;
};

static bool same_file(const struct stat *status, dev_t device, ino_t inode)
{
    return status->st_dev == device && status->st_ino == inode;
}

static void add_note(struct target *target, const struct mapping *mapping, const char *problem)
{
    char note[TARGET_NOTE_MAX];

    snprintf(note, sizeof(note), "%.80s %s", strrchr(mapping->path, '/') + 1, problem);
    target_add_note(target, note);
}

/* A file is opened only if it has sites. */
static int open_image(const struct mapped_file *file, const struct findings *findings,
                      struct image *image)
{
    if (!findings->site_count || image->fd >= 0)
        return 0;
    image->fd = file_reopen(file->path_fd);
    return image->fd < 0 ? image->fd : 0;
}

static int ask_runtime(struct survey *survey, struct runtime *runtime,
                       const struct mapped_file *file, struct image *image)
{
    const struct runtime_ops *ops = runtime->ops;
    struct findings findings = {0};
    int result =
        ops->find ? cache_lookup(file, &(struct question){.find = ops->find}, &findings) : 0;

    /* Opened first, so that no runtime counts on sites that it cannot have. */
    result = result ?: open_image(file, &findings, image);
    if (!result && ops->add_file)
        result = ops->add_file(runtime, &survey->scan, file, &findings);
    result = result ?: findings.too_many_sites ? -E2BIG : open_image(file, &findings, image);
    if (findings.problem[0])
        add_note(survey->scan.target, file->mapping, findings.problem);
    if (file->is_program && findings.link.build_id[0])
        memcpy(survey->scan.target->build_id, findings.link.build_id,
               sizeof(findings.link.build_id));
    for (size_t i = 0; ops->site_detail && i < findings.site_count; i++) {
        struct site *site = &findings.sites[i];

        site->detail = ops->site_detail(site->kind);
        site->marks = site->kind - runtime->number * RUNTIME_SITE_KINDS < ops->marker_kinds;
    }
    if (!result && findings.site_count) {
        image->sites = memory_resize(image->sites, image->site_count + findings.site_count,
                                     sizeof(*image->sites));
        memcpy(image->sites + image->site_count, findings.sites,
               findings.site_count * sizeof(*image->sites));
        image->site_count += findings.site_count;
    }
    findings_clear(&findings);
    return result;
}

static bool has_image(const struct target *target, const struct stat *status)
{
    for (size_t i = 0; i < target->image_count; i++) {
        if (same_file(status, target->images[i].device, target->images[i].inode))
            return true;
    }
    return false;
}

static int scan_file(struct survey *survey, const struct mapping *mapping, int path_fd)
{
    struct mapped_file file = {.cache = survey->cache,
                               .tid = survey->tid,
                               .maps = &survey->maps,
                               .mapping = mapping,
                               .path_fd = path_fd};
    struct target *target = survey->scan.target;
    int result = 0;

    if (fstat(path_fd, &file.status) < 0)
        return -errno;
    if (!S_ISREG(file.status.st_mode))
        return 0;
    file.is_program = same_file(&file.status, survey->exe.st_dev, survey->exe.st_ino);

    struct image image = {.fd = -1, .device = file.status.st_dev, .inode = file.status.st_ino};

    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next)
        result = result ?: ask_runtime(survey, runtime, &file, &image);
    if (!image.site_count || has_image(target, &file.status)) {
        site_image_clear(&image);
        return result;
    }
    target->images = memory_resize(target->images, target->image_count + 1, sizeof(image));
    target->images[target->image_count++] = image;
    survey->site_count += image.site_count;
    return survey->site_count > SITES_MAX ? -E2BIG : result;
}

/* A file that cannot be read is a note. A shortage on our side, or a lack of rights, fails. */
static int scan_mapping(struct survey *survey, const struct mapping *mapping)
{
    int path_fd = maps_locate(survey->tid, mapping);
    char problem[FINDINGS_REASON_MAX];

    if (path_fd == -ENOENT && survey->last_attempt &&
        proc_live_thread(survey->scan.pid) == survey->tid) {
        add_note(survey->scan.target, mapping, "was unmapped during the scan");
        return 0;
    }
    if (path_fd < 0)
        return path_fd;

    int result = scan_file(survey, mapping, path_fd);

    close(path_fd);
    if (result == 0 || result == -E2BIG || result == -EMFILE || result == -ENFILE)
        return result;
    snprintf(problem, sizeof(problem), "cannot be read (%s), so it is not traced",
             strerror(-result));
    add_note(survey->scan.target, mapping, problem);
    return 0;
}

static void drop_refused_sites(struct target *target)
{
    size_t kept_images = 0;

    for (size_t i = 0; i < target->image_count; i++) {
        struct image image = target->images[i];
        size_t kept = 0;

        for (size_t j = 0; j < image.site_count; j++) {
            if (!target->runtimes[RUNTIME_OF_KIND(image.sites[j].kind)]->refused[0])
                image.sites[kept++] = image.sites[j];
        }
        image.site_count = kept;
        if (kept)
            target->images[kept_images++] = image;
        else
            site_image_clear(&image);
    }
    target->image_count = kept_images;
}

/* A kernel thread has no executable, and that is no failure. */
static void describe(struct survey *survey)
{
    struct target *target = survey->scan.target;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/exe", survey->scan.pid, survey->tid);
    if (readlink(path, target->exe, sizeof(target->exe) - 1) < 0 || stat(path, &survey->exe) < 0)
        survey->exe = (struct stat){0};
    proc_comm(survey->scan.pid, target->comm, sizeof(target->comm));
}

static int scan_files(struct survey *survey)
{
    survey->tid = proc_live_thread(survey->scan.pid);
    if (survey->tid < 0)
        return -ESRCH;
    describe(survey);

    int result = maps_read(survey->scan.pid, survey->tid, &survey->maps);

    for (size_t i = 0; result == 0 && i < survey->maps.count; i++)
        result = scan_mapping(survey, &survey->maps.items[i]);
    maps_clear(&survey->maps);
    /* A thread that ends shows an empty or partial list, and is refused to all but root. */
    if (proc_live_thread(survey->scan.pid) != survey->tid)
        return -ESRCH;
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
            pid, SITES_MAX, MAPS_MAX);
    return failure_set(failure, code, "cannot read the files of process %d: %s", pid,
                       strerror(-code));
}

static struct target *new_target(void)
{
    struct target *target = memory_zeroed(1, sizeof(*target));
    struct runtime *next = NULL;

    for (unsigned i = RUNTIME_COUNT; i--; next = target->runtimes[i]) {
        target->runtimes[i] = memory_zeroed(1, runtimes[i]->bytes);
        *target->runtimes[i] = (struct runtime){.ops = runtimes[i], .next = next, .number = i};
    }
    return target;
}

static int finish(const struct runtime_scan *scan, struct failure *failure)
{
    int error = 0;

    for (struct runtime *runtime = *scan->target->runtimes; runtime; runtime = runtime->next) {
        if (!error && runtime->ops->finish_scan)
            error = runtime->ops->finish_scan(runtime, scan, failure);
    }
    drop_refused_sites(scan->target);
    return error;
}

int survey_process(struct target_cache *cache, pid_t pid, const struct target_request *request,
                   struct target **target, struct failure *failure)
{
    int result = -ESRCH, refusal = 0;

    *target = NULL;
    for (int attempt = 1; result == -ESRCH && attempt <= SCAN_ATTEMPTS; attempt++) {
        struct survey survey = {.scan = {pid, request, new_target()},
                                .cache = cache,
                                .last_attempt = attempt == SCAN_ATTEMPTS};

        result = scan_files(&survey);
        if (result == 0)
            refusal = finish(&survey.scan, failure);
        if (result == 0 && !refusal)
            *target = survey.scan.target;
        else
            target_free(survey.scan.target);
    }
    return result < 0 ? explain(failure, result, pid) : refusal;
}
