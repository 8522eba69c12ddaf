#include "api/describe.h"

#include <stdlib.h>

#include <perfd/version.h>

#include "kernel/doctor.h"
#include "lib/proc.h"
#include "observe/attachment.h"
#include "observe/reduced.h"

static void write_program(struct writer *out, const struct session *session)
{
    const struct target *program = session_program(session);

    write_count(out, "pid", session_pid(session));
    write_text(out, "comm", program ? program->comm : "");
    write_text(out, "exe", program ? program->exe : "");
    write_text(out, "runtime", target_traced_runtime(program)->ops->name);
    write_optional_text(out, "runtime_version", target_runtime(program)->version);
    write_optional_text(out, "unit", session_identity(session)->unit);
}

double describe_seen_share(uint64_t markers, uint64_t lost)
{
    return lost ? (double)markers / (double)(markers + lost) : 1;
}

static void write_overhead(struct writer *out, const struct session *session,
                           const struct process_totals *totals, uint64_t markers)
{
    uint64_t cpu_ns = totals->cpu_ns + totals->paused_cpu_ns;
    uint64_t live_ns = metric_gain(totals->blind_ns, totals->time_ns);
    double live = totals->time_ns ? (double)live_ns / (double)totals->time_ns : 1;

    write_real(out, "coverage", live * describe_seen_share(markers, totals->lost_markers));
    if (session_guard(session)->hit_ns[false] && totals->time_ns)
        write_real(out, "overhead", measure_overhead(totals->probe_ns, cpu_ns, totals->time_ns));
    else
        write_text(out, "overhead", NULL);
}

static void write_caveats(struct writer *out, const struct caveats *caveats)
{
    write_open(out, "unavailable", '{');
    for (size_t i = 0; i < caveats->column_count; i++) {
        if (caveats->columns[i].unavailable)
            write_text(out, caveats->columns[i].name, caveats->columns[i].unavailable);
    }
    for (size_t i = 0; caveats->no_ticks && i < 2; i++)
        write_text(out, i ? "process_system_ns" : "process_user_ns", caveats->no_ticks);
    write_close(out, '}');
    reduced_write_reasons(out, caveats->missing);
    write_open(out, "notes", '[');
    for (size_t i = 0; i < caveats->note_count; i++)
        write_text(out, NULL, caveats->notes[i]);
    write_close(out, ']');
}

static void write_probes(struct writer *out, const struct session *session)
{
    struct session_status status = session_status(session);
    size_t image_count = status.has_probes ? status.target->image_count : 0;
    unsigned unwanted =
        session_state(session)->flags & PROCESS_ALLOCATIONS ? 0 : DETAIL_ALLOCATIONS;
    struct image *images = site_images_without(
        image_count ? status.target->images : NULL, image_count,
        session_detail(session).missing | unwanted, session_options(session)->whole_process);
    size_t probes = 0, stepped = 0;

    for (const struct image *image = images; image < images + image_count; image++) {
        probes += image->site_count;
        /* The loader's fires only as libraries change, so its cost does not matter. */
        for (size_t j = 0; j < image->site_count; j++)
            stepped += image->sites[j].stepped && image->sites[j].kind != SITE_LOADER;
    }
    free(images);
    write_count(out, "probes", probes);
    write_count(out, "stepped_probes", stepped);
}

static void write_present_detail(struct writer *out, struct session_detail detail)
{
    write_open(out, "without", '[');
    for (unsigned i = 0; i < DETAIL_CLASSES; i++) {
        if (detail.missing >> i & 1)
            write_text(out, NULL, detail_name(i));
    }
    write_close(out, ']');
    write_text(out, "without_reason",
               detail.held_back    ? "debugger"
               : detail.too_costly ? "limit"
               : detail.missing    ? "unneeded"
                                   : NULL);
}

void describe_process(struct writer *out, const char *key, const struct session *session)
{
    const struct span *span = attachment_span(session) ?: span_first(session);
    struct process_totals totals = span ? span_totals(span) : (struct process_totals){0};
    struct session_status status = session_status(session);
    struct caveats caveats;

    caveats_collect(session, span, &caveats);
    write_open(out, key, '{');
    write_program(out, session);
    write_text(out, "state",
               !session_is_tracing(session)     ? "ended"
               : session_guard(session)->lifted ? "paused"
               : status.probed                  ? "tracing"
                                                : "attaching");
    write_count(out, "uid", session_identity(session)->uid);
    write_optional_text(out, "container", session_identity(session)->container);
    write_optional_text(out, "rule", attachment_span(session) ? attachment_rule(session) : NULL);
    write_optional_text(out, "service",
                        attachment_span(session) ? attachment_service(session) : NULL);
    write_bool(out, "attached", attachment_span(session) != NULL);
    trace_options_describe(session_options(session), out);
    write_present_detail(out, session_detail(session));
    write_probes(out, session);
    write_count(out, "markers", span ? span->tally->markers : 0);
    write_count(out, "lost", totals.lost_markers);
    write_count(out, "missed_switches", session_state(session)->missed_switches);
    write_count(out, "ring_bytes", status.ring_bytes);
    write_count(out, "traced_ns", totals.time_ns);
    write_overhead(out, session, &totals, span ? span->tally->markers : 0);
    write_caveats(out, &caveats);
    write_close(out, '}');
}

void describe_period(struct writer *out, uint64_t first_unix_ns, uint64_t last_unix_ns)
{
    write_open(out, "span", '{');
    write_count(out, "start_unix_ns", first_unix_ns);
    write_count(out, "duration_ns", last_unix_ns - first_unix_ns);
    write_close(out, '}');
}

void describe_span(struct writer *out, const struct span *span, const struct process_totals *totals,
                   const struct caveats *caveats)
{
    const struct session *session = span->session;
    char text[128];

    write_count(out, "schema", PERFD_REPORT_SCHEMA);
    write_program(out, session);
    write_optional_text(out, "build_id",
                        session_program(session) ? session_program(session)->build_id : NULL);
    write_bool(out, "ended", !session_is_tracing(session));
    describe_period(out, span->start_unix_ns, span->start_unix_ns + totals->time_ns);
    write_overhead(out, session, totals, span->tally->markers);
    write_bool(out, "biased", totals->pauses != 0);
    proc_cpu_model(text, sizeof(text));
    write_optional_text(out, "cpu_model", text);
    proc_cpu_governor(text, sizeof(text));
    write_optional_text(out, "governor", text);
    write_caveats(out, caveats);
}

void describe_thread_fields(struct writer *out, struct thread_key key, bool folded,
                            const char *label)
{
    write_text(out, "kind", thread_kind_name(key.kind));
    if (folded)
        write_text(out, "id", NULL);
    else
        write_count(out, "id", key.id);
    write_label(out, label);
}

void describe_checks(struct writer *out)
{
    static const char *const states[] = {
        [CHECK_OK] = "ok", [CHECK_WARNING] = "warning", [CHECK_FAILED] = "failed"};
    struct check checks[DOCTOR_CHECKS_MAX];
    size_t count = doctor_examine(checks);

    write_open(out, "checks", '[');
    for (size_t i = 0; i < count; i++) {
        write_open(out, NULL, '{');
        write_text(out, "name", checks[i].name);
        write_text(out, "state", states[checks[i].state]);
        write_text(out, "detail", checks[i].detail);
        write_optional_text(out, "cure", checks[i].cure);
        write_close(out, '}');
    }
    write_close(out, ']');
}
