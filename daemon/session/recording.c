#include "session/recording.h"

#include "history/store.h"
#include "session/slowest.h"
#include "support/clock.h"
#include "support/memory.h"
#include "target/proc.h"

static void new_tally(struct span *span)
{
    span->tally = model_add_tally(span->session->model);
    span->tally->by_tag = true;
    span->tally->slow.kept = STORE_SLOW_KEPT;
}

void recording_begin(struct session *session)
{
    struct span *span = session->recording = memory_zeroed(1, sizeof(*span));

    span->session = session;
    new_tally(span);
    span_mark_start(span);
}

void recording_end(struct session *session)
{
    model_remove_tally(session->model, session->recording->tally);
    free(session->recording);
    session->recording = NULL;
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
    const struct target *subject = session->subject;
    const struct ghc_runtime *ghc = subject->ghc;
    char cpu_model[128], governor[128];
    const char *source[SOURCE_TEXTS] = {[SOURCE_SERVICE] = session->service,
                                        [SOURCE_UNIT] = session->identity.unit,
                                        [SOURCE_COMM] = subject->comm,
                                        [SOURCE_EXE] = subject->exe,
                                        [SOURCE_BUILD_ID] = subject->build_id,
                                        [SOURCE_RUNTIME] =
                                            ghc && !ghc->refused[0] ? "ghc" : "native",
                                        [SOURCE_RUNTIME_VERSION] = ghc ? ghc->version : "",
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
    digest = digest_new();
    digest->hour_unix_ns = hour_unix_ns;
    digest_set_source(digest, source);
    DL_APPEND(*digests, digest);
    return digest;
}

static void add_metric(struct digest_tag *tag, const struct row *row, struct column column,
                       bool corrected)
{
    struct digest_metric *metric = column.metric < METRIC_MAX && row->stats[column.metric].count
                                       ? digest_metric(tag, column.name, column.unit, corrected)
                                       : NULL;

    if (!metric)
        return;
    stat_merge(&metric->stat, &row->stats[column.metric]);
    if (column.metric >= METRIC_COUNTERS)
        metric->uncounted_ns += row->uncounted_ns[column.metric - METRIC_COUNTERS];
}

static void add_row(struct digest_tag *tag, const struct row *row, const struct caveats *caveats)
{
    tag->sums[TAG_WINDOWS] += row->count;
    tag->sums[TAG_SELF_WALL_NS] += row->self_wall_ns;
    tag->sums[TAG_SELF_CPU_NS] += row->self_cpu_ns;
    tag->sums[TAG_USER_TICKED_NS] += row->user_ticked_ns;
    tag->sums[TAG_SYSTEM_TICKED_NS] += row->system_ticked_ns;
    for (size_t i = 0; i < caveats->column_count; i++)
        add_metric(tag, row, caveats->columns[i], false);
    add_metric(tag, row, (struct column){"wall_ns", "ns", METRIC_CORRECTED_WALL, NULL}, true);
    add_metric(tag, row, (struct column){"cpu_ns", "ns", METRIC_CORRECTED_CPU, NULL}, true);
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

    /* The notes on a span have figures of its own, which would be wrong for an hour. */
    caveats_collect(span->session, NULL, &caveats);
    for (size_t i = 0; i < caveats.note_count; i++)
        digest_remark(digest, "", caveats.notes[i]);
    caveats_collect(span->session, span, &caveats);
    for (size_t i = 0; i < caveats.column_count; i++) {
        if (caveats.columns[i].unavailable)
            digest_remark(digest, caveats.columns[i].name, caveats.columns[i].unavailable);
    }
    for (size_t i = 0; caveats.no_ticks && i < 2; i++)
        digest_remark(digest, i ? "process_system_ns" : "process_user_ns", caveats.no_ticks);

    for (const struct row *row = tally->rows; row; row = row->hh.next)
        add_row(digest_tag(digest, row->key.tag->text), row, &caveats);
    for (const struct tag_counts *counts = tally->tags; counts; counts = counts->hh.next) {
        uint64_t *sums = digest_tag(digest, counts->tag->text)->sums;

        sums[TAG_POINTS] += counts->points;
        sums[TAG_UNMATCHED_END] += counts->unmatched_end;
        sums[TAG_UNCLOSED] += counts->unclosed;
        sums[TAG_CUT] += counts->cut;
        sums[TAG_CROSSED] += counts->crossed;
    }
    for (const struct slow_tag *slow = tally->slow.tags; slow; slow = slow->hh.next) {
        struct slow_list list;

        slow_list(&tally->slow, slow->tag, 0, UINT64_MAX, &list);
        add_slowest(digest_tag(digest, slow->tag->text), &list, span->session->pid, &caveats,
                    offset_ns);
    }
}

static void add_totals(uint64_t *sums, const struct span *span, const struct process_totals *totals)
{
    const struct metric_plan *plans = span->session->model->plans;
    uint64_t cost_ns = plans[THREAD_HASKELL].marker_cost_ns ?: plans[THREAD_OS].marker_cost_ns;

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

size_t recording_cut(struct session *session, struct digest **digests)
{
    struct span *span = session->recording;
    int64_t offset_ns = slowest_clock_offset_ns();
    uint64_t first_unix_ns = span->start.time_ns + offset_ns;
    struct process_totals totals = span_take_totals(span);
    size_t before_bytes = 0, after_bytes = 0;

    if (digests) {
        /* Cuts fall on the minute, give or take some milliseconds. */
        uint64_t hour_unix_ns = (first_unix_ns + totals.time_ns / 2) / HOUR_NS * HOUR_NS;
        struct digest *digest = digest_for(session, hour_unix_ns, digests, &before_bytes);

        digest->pid = session->pid;
        digest_cover_hour(digest, first_unix_ns, first_unix_ns + totals.time_ns);
        add_totals(digest->sums, span, &totals);
        add_tally(digest, span, offset_ns);
        after_bytes = digest_bytes(digest);
    }
    model_remove_tally(session->model, span->tally);
    new_tally(span);
    return metric_gain(before_bytes, after_bytes);
}
