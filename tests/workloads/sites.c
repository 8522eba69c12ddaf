/*
 * Prints as JSON what perfd's scanner finds, without probing anything:
 *     sites file PATH      sites process PID
 */
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/ghc/facts.h"
#include "runtime/survey.h"

static const char *const kinds[] = {
    [SITE_MARK_START] = "start",
    [SITE_MARK_END] = "end",
    [SITE_MARK_POINT] = "point",
    [SITE_MARK_LABEL] = "label",
    [SITE_LOADER] = "loader",
    [SITE_JOB_OFFER] = "job_offer",
    [SITE_JOB_BEGIN] = "job_begin",
    [SITE_JOB_END] = "job_end",
    [SITE_GHC_EVENT] = "ghc_event",
    [SITE_GHC_MARKER] = "ghc_marker",
    [SITE_GHC_RUN] = "ghc_run",
    [SITE_GHC_RETURN] = "ghc_return",
    [SITE_GHC_LABEL] = "ghc_label",
    [SITE_GHC_WAKE] = "ghc_wake",
    [SITE_GHC_SET_COUNTER] = "ghc_set_counter",
    [SITE_GHC_GC_START] = "ghc_gc_start",
    [SITE_GHC_GC_REQUEST] = "ghc_gc_request",
    [SITE_GHC_GC_END] = "ghc_gc_end",
    [SITE_GHC_SYNC_START] = "ghc_sync_start",
    [SITE_GHC_SYNC_END] = "ghc_sync_end",
    [SITE_GHC_FORK] = "ghc_fork",
    [SITE_GHC_START_WORKER] = "ghc_start_worker",
};

static const char *kind_of(const struct site *site)
{
    if (site->operand == OPERAND_CAPABILITY_ARG1)
        return "ghc_interpret";
    if (site->operand == OPERAND_ARG3)
        return "ghc_fork_on";
    return site->operand == OPERAND_CAPABILITY_RESULT ? "ghc_interpreted" : kinds[site->kind];
}

/* Those of a trace. A profile of allocation has more. */
static json_t *describe_sites(const struct site *sites, size_t count)
{
    json_t *list = json_array();

    for (const struct site *site = sites; site < sites + count; site++) {
        if (!site->allocates)
            json_array_append_new(list,
                                  json_pack("{ss sI sb}", "kind", kind_of(site), "offset",
                                            (json_int_t)site->offset, "stepped", site->stepped));
    }
    return list;
}

static json_t *describe_ghc(const struct ghc_facts *ghc)
{
    if (!ghc)
        return json_null();

    const struct ghc_layout *at = &ghc->layout;
    json_t *layout = json_pack("{si si si si si si si si si}", "current_tso", at->reg_current_tso,
                               "current_nursery", at->reg_current_nursery, "ret", at->reg_ret,
                               "why_blocked", at->tso_why_blocked, "id", at->tso_id, "id_bytes",
                               at->tso_id_bytes, "alloc_limit", at->tso_alloc_limit, "label",
                               at->tso_label, "array_length", at->array_length);
    json_t *reasons =
        json_pack("{ss ss ss ss ss ss ss}", "refused", ghc->refused, "no_markers", ghc->no_markers,
                  "no_gc", ghc->no_gc, "no_labels", ghc->no_labels, "no_wakeups", ghc->no_wakeups,
                  "no_alloc", ghc->no_alloc, "no_forks", ghc->no_forks);

    return json_pack("{ss si so so sb sI sI}", "version", ghc->version, "total_allocated",
                     at->reg_total_allocated, "layout", layout, "reasons", reasons, "gated",
                     ghc->events_gated, "flag",
                     (json_int_t)(ghc->events_gated ? ghc->events_flag_address : 0), "label_table",
                     (json_int_t)ghc->label_table_address);
}

static json_t *describe_file(const char *path)
{
    int fd = open(path, O_RDONLY);
    struct findings native, ghc;

    findings_ask(fd, -1, &(struct question){.find = native_runtime.find}, &native);
    findings_ask(fd, -1, &(struct question){.find = ghc_runtime.find}, &ghc);

    const struct ghc_file *file = ghc.details;
    json_t *sites = describe_sites(native.sites, native.site_count);
    json_t *more = describe_sites(ghc.sites, ghc.site_count);

    json_array_extend(sites, more);
    json_decref(more);

    json_t *result = json_pack("{so so ss}", "sites", sites, "ghc",
                               describe_ghc(file && file->has_runtime ? &file->facts : NULL),
                               "problem", ghc.problem[0] ? ghc.problem : native.problem);

    findings_clear(&native);
    findings_clear(&ghc);
    return result;
}

static json_t *describe_process(struct target_cache *cache, pid_t pid)
{
    struct failure failure;
    struct target *target;

    if (survey_process(cache, pid, &(struct target_request){.wanted = &(struct wanted){0}}, &target,
                       &failure) < 0)
        return json_pack("{ss}", "failure", failure.message);

    const struct runtime *ghc = target->runtimes[RUNTIME_ghc];
    json_t *images = json_array(), *notes = json_array();

    for (size_t i = 0; i < target->image_count; i++) {
        const struct image *image = &target->images[i];

        json_array_append_new(images,
                              json_pack("{sI so}", "inode", (json_int_t)image->inode, "sites",
                                        describe_sites(image->sites, image->site_count)));
    }
    for (size_t i = 0; i < target->note_count; i++)
        json_array_append_new(notes, json_string(target->notes[i]));

    json_t *result = json_pack("{so so so ss}", "images", images, "notes", notes, "ghc",
                               describe_ghc(ghc->present ? ghc_facts_of(ghc) : NULL), "build_id",
                               target->build_id);

    target_free(target);
    return result;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;

    struct target_cache *cache = target_cache_new();
    json_t *result = strcmp(argv[1], "file") == 0
                         ? describe_file(argv[2])
                         : describe_process(cache, (pid_t)strtol(argv[2], NULL, 10));
    int status = json_dumpf(result, stdout, 0) < 0;

    json_decref(result);
    target_cache_free(cache);
    return status;
}
