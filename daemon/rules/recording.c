#include "rules/recording.h"

#include "history/store.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "observe/slowest.h"
#include "observe/vitals.h"

static void new_tally(struct span *span)
{
    span->tally = model_add_tally(session_model(span->session));
    span->tally->by_tag = true;
    span->tally->slow.kept = STORE_SLOW_KEPT;
}

struct span *recording_begin(struct session *session)
{
    struct span *span = memory_zeroed(1, sizeof(*span));

    span->session = session;
    new_tally(span);
    span_mark_start(span);
    return span;
}

void recording_end(struct span *span)
{
    model_remove_tally(session_model(span->session), span->tally);
    free(span);
}

static bool has_source(const struct digest *digest, const char *const *source)
{
    for (size_t i = 0; i < SOURCE_TEXTS; i++) {
        if (strcmp(digest->source[i], source[i]) != 0)
            return false;
    }
    return true;
}

/* Sets `*before_bytes` if it was in the list already. */
static struct digest *digest_for(const struct session *session, uint64_t hour_unix_ns,
                                 struct digest **digests, size_t *before_bytes)
{
    const struct target *subject = session_program(session);
    char cpu_model[128], governor[128];
    const char *source[SOURCE_TEXTS] = {[SOURCE_SERVICE] = attachment_service(session),
                                        [SOURCE_UNIT] = session_identity(session)->unit,
                                        [SOURCE_COMM] = subject->comm,
                                        [SOURCE_EXE] = subject->exe,
                                        [SOURCE_BUILD_ID] = subject->build_id,
                                        [SOURCE_RUNTIME] =
                                            target_traced_runtime(subject)->ops->name,
                                        [SOURCE_RUNTIME_VERSION] = target_runtime(subject)->version,
                                        [SOURCE_CPU_MODEL] = cpu_model,
                                        [SOURCE_GOVERNOR] = governor};
    struct digest *digest;

    proc_cpu_model(cpu_model, sizeof(cpu_model));
    proc_cpu_governor(governor, sizeof(governor));
    DL_FOREACH(*digests, digest) {
        if (digest->hour_unix_ns == hour_unix_ns && has_source(digest, source)) {
            *before_bytes = digest_bytes(digest);
            return digest;
        }
    }
    digest = memory_zeroed(1, sizeof(*digest));
    digest->hour_unix_ns = hour_unix_ns;
    digest_set_source(digest, source);
    DL_APPEND(*digests, digest);
    return digest;
}

static void add_slowest(struct digest_tag *tag, const struct slow_list *list, pid_t pid,
                        const struct caveats *caveats, int64_t offset_ns)
{
    struct writer json = {0};

    digest_drop(tag, list->dropped_ns);
    for (size_t i = 0; i < list->count && digest_admits(tag, slow_wall_ns(list->windows[i])); i++) {
        const struct slow_window *window = list->windows[i];

        json.bytes = 0;
        write_open(&json, NULL, '{');
        slowest_write_fields(&json, window, pid, caveats);
        write_raw(&json, "}", sizeof("}"));
        digest_add_window(tag,
                          (struct digest_window){slow_wall_ns(window), window->start_ns + offset_ns,
                                                 memory_copy_text(json.text)});
    }
    free(json.text);
}

static void add_tally(struct digest *digest, const struct span *span, int64_t offset_ns)
{
    const struct tally *tally = span->tally;
    struct caveats caveats;
    struct legend legend;

    /* The notes on a span have figures of its own, which would be wrong for an hour. */
    caveats_collect(span->session, NULL, &caveats);
    for (size_t i = 0; i < caveats.note_count; i++)
        digest_remark(digest, "", caveats.notes[i]);
    caveats_collect(span->session, span, &caveats);
    for (size_t i = 0; i < caveats.column_count; i++) {
        if (caveats.columns[i].unavailable)
            digest_remark(digest, caveats.columns[i].name, caveats.columns[i].unavailable);
    }
    if (caveats.clamped)
        digest_remark(digest, "", caveats.clamped);
    for (enum metric metric = 0; caveats.no_ticks && metric < METRIC_NAMED_COUNT; metric++) {
        if (metric_table[metric].estimated)
            digest_remark(digest, metric_table[metric].name, caveats.no_ticks);
    }

    caveats_legend(&caveats, true, &legend);
    for (const struct row *row = tally->rows; row; row = row->hh.next)
        figures_merge(&digest_tag(digest, row->key.tag->text)->figures, &digest->legend,
                      &row->figures, &legend);
    legend_clear(&legend);
    for (const struct tag_counts *counts = tally->tags; counts; counts = counts->hh.next)
        sums_add(digest_tag(digest, counts->tag->text)->figures.sums, counts->sums,
                 TAG_MARKER_SUMS);
    for (const struct slow_tag *slow = tally->slow.tags; slow; slow = slow->hh.next) {
        struct slow_list list;

        slow_list(&tally->slow, slow->tag, 0, UINT64_MAX, &list);
        add_slowest(digest_tag(digest, slow->tag->text), &list, session_pid(span->session),
                    &caveats, offset_ns);
    }
}

static void add_totals(uint64_t *sums, const struct span *span, const struct process_totals *totals)
{
    uint64_t cost_ns = session_marker_cost_ns(span->session);

    sums[PERIOD_TRACED_NS] += totals->time_ns;
    sums[PERIOD_COVERED_NS] += metric_gain(totals->blind_ns, totals->time_ns);
    sums[PERIOD_PROBE_NS] += totals->probe_ns;
    sums[PERIOD_PAUSES] += totals->pauses;
    sums[PERIOD_CPU_NS] += totals->cpu_ns;
    sums[PERIOD_PAUSED_CPU_NS] += totals->paused_cpu_ns;
    sums[PERIOD_CPU_IN_WINDOWS_NS] += span->tally->cpu_in_windows_ns;
    sums[PERIOD_MARKERS] += span->tally->markers;
    sums[PERIOD_MARKERS_NS] += span->tally->markers * cost_ns;
    sums[PERIOD_LOST] += totals->lost_markers;
    sums[PERIOD_LAYOUT_ERRORS] += totals->layout_errors;
}

static void add_health(struct digest *digest, const struct span *span,
                       const struct process_totals *totals)
{
    struct health health;

    vitals_read(span, totals, &health);
    health_merge(&digest->health, &health, HEALTH_OVER_TIME);
    health_clear(&health);
}

/* The time counts as traced and not covered, so it lowers the coverage by just its share. */
static void add_gap(struct digest *digest, const struct process_totals *totals)
{
    digest->sums[PERIOD_TRACED_NS] += totals->time_ns;
    digest->sums[PERIOD_PROBE_NS] += totals->probe_ns;
    digest->sums[PERIOD_PAUSED_CPU_NS] += totals->cpu_ns + totals->paused_cpu_ns;
    digest->health.unmeasured_ns += totals->time_ns;
    digest_remark(digest, "",
                  "perfd could not write its history for so long that it dropped figures. "
                  "The service ran meanwhile, and that time lowers the coverage");
}

size_t recording_cut(struct span *span, struct digest **digests, bool dropping)
{
    struct session *session = span->session;
    int64_t offset_ns = slowest_clock_offset_ns();
    uint64_t first_unix_ns = span->start.time_ns + offset_ns;
    struct process_totals totals = span_take_totals(span);
    size_t before_bytes = 0, after_bytes = 0;

    if (digests) {
        /* Cuts fall on the minute, give or take some milliseconds. */
        uint64_t hour_unix_ns = (first_unix_ns + totals.time_ns / 2) / HOUR_NS * HOUR_NS;
        struct digest *digest = digest_for(session, hour_unix_ns, digests, &before_bytes);

        digest->pid = session_pid(session);
        digest_cover_hour(digest, first_unix_ns, first_unix_ns + totals.time_ns);
        if (dropping) {
            add_gap(digest, &totals);
        } else {
            add_totals(digest->sums, span, &totals);
            add_tally(digest, span, offset_ns);
            add_health(digest, span, &totals);
        }
        after_bytes = digest_bytes(digest);
    }
    model_remove_tally(session_model(session), span->tally);
    new_tally(span);
    return metric_gain(before_bytes, after_bytes);
}
