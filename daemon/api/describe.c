#include "api/describe.h"

#include <stdlib.h>

#include <perfd/version.h>

#include "kernel/doctor.h"
#include "support/clock.h"
#include "support/memory.h"
#include "target/proc.h"

static void write_program(struct writer *out, const struct session *session)
{
    const struct target *subject = session->subject;
    const struct ghc_runtime *ghc = subject ? subject->ghc : NULL;

    write_count(out, "pid", session->pid);
    write_text(out, "comm", subject ? subject->comm : "");
    write_text(out, "exe", subject ? subject->exe : "");
    write_text(out, "runtime", ghc && !ghc->refused[0] ? "ghc" : "native");
    write_optional_text(out, "runtime_version", ghc ? ghc->version : NULL);
    write_optional_text(out, "unit", session->identity.unit);
}

/* As the guard reckons: against the process's CPU time without the probes, or the time if more. */
static void write_overhead(struct writer *out, const struct session *session,
                           const struct process_totals *totals)
{
    uint64_t worked_ns = metric_gain(totals->probe_ns, totals->cpu_ns + totals->paused_cpu_ns);
    uint64_t base_ns = worked_ns > totals->time_ns ? worked_ns : totals->time_ns;
    uint64_t live_ns = metric_gain(totals->blind_ns, totals->time_ns);

    write_real(out, "coverage", totals->time_ns ? (double)live_ns / (double)totals->time_ns : 1);
    if (session->guard.hit_ns[false] && base_ns)
        write_real(out, "overhead", (double)totals->probe_ns / (double)base_ns);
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
    write_open(out, "notes", '[');
    for (size_t i = 0; i < caveats->note_count; i++)
        write_text(out, NULL, caveats->notes[i]);
    write_close(out, ']');
}

static void write_probes(struct writer *out, const struct session *session)
{
    size_t probes = 0, stepped = 0;

    for (size_t i = 0; session->probes && i < session->target->image_count; i++) {
        const struct image *image = &session->target->images[i];

        probes += image->site_count;
        /* The loader's fires only as libraries change, so its cost does not matter. */
        for (size_t j = 0; j < image->site_count; j++)
            stepped += image->sites[j].stepped && image->sites[j].kind != SITE_LOADER;
    }
    write_count(out, "probes", probes);
    write_count(out, "stepped_probes", stepped);
}

void describe_process(struct writer *out, const char *key, const struct session *session)
{
    const struct span *span = session->attached ? session->attached : session->spans;
    struct process_totals totals = span ? span_totals(span) : (struct process_totals){0};
    bool tracing = session->phase == PHASE_TRACING;
    struct caveats caveats;

    caveats_collect(session, span, &caveats);
    write_open(out, key, '{');
    write_program(out, session);
    write_text(out, "state",
               !tracing                ? "ended"
               : session->guard.lifted ? "paused"
               : session->probes       ? "tracing"
                                       : "attaching");
    write_count(out, "uid", session->identity.uid);
    write_optional_text(out, "container", session->identity.container);
    write_optional_text(out, "rule", session->attached ? session->rule : NULL);
    write_optional_text(out, "service", session->attached ? session->service : NULL);
    write_bool(out, "attached", session->attached != NULL);
    write_bool(out, "whole_process", session->options.whole_process);
    write_open(out, "events", '[');
    for (size_t i = 0; i < session->options.events.count; i++)
        write_text(out, NULL, session->options.events.events[i].name);
    write_close(out, ']');
    wanted_write(&session->options.wanted, out);
    write_probes(out, session);
    write_count(out, "markers", span ? span->tally->markers : 0);
    write_count(out, "lost", totals.lost_markers);
    write_count(out, "missed_switches", session->state->missed_switches);
    write_count(out, "ring_bytes", tracing && session->ring ? ring_bytes(session->ring) : 0);
    write_count(out, "traced_ns", totals.time_ns);
    write_overhead(out, session, &totals);
    if (session->options.max_overhead_percent > 0)
        write_real(out, "max_overhead", session->options.max_overhead_percent);
    else
        write_text(out, "max_overhead", NULL);
    write_caveats(out, &caveats);
    write_close(out, '}');
}

void describe_span(struct writer *out, const struct span *span, const struct process_totals *totals,
                   const struct caveats *caveats)
{
    const struct session *session = span->session;
    char text[128];

    write_count(out, "schema", PERFD_REPORT_SCHEMA);
    write_program(out, session);
    write_optional_text(out, "build_id", session->subject ? session->subject->build_id : NULL);
    write_bool(out, "ended", session->phase != PHASE_TRACING);
    write_open(out, "span", '{');
    write_count(out, "start_unix_ns", span->start_unix_ns);
    write_count(out, "duration_ns", totals->time_ns);
    write_close(out, '}');
    write_overhead(out, session, totals);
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
    write_text(out, "kind", key.kind == THREAD_HASKELL ? "haskell" : "os");
    if (folded)
        write_text(out, "id", NULL);
    else
        write_count(out, "id", key.id);
    write_optional_text(out, "label", label);
}

void describe_events(struct writer *out)
{
    write_open(out, "events", '[');
    for (size_t i = 0; events_known_name(i); i++) {
        char reason[COUNTER_REASON_MAX] = "";
        struct event_list list;
        struct failure failure;
        bool known = events_parse(events_known_name(i), &list, &failure) == 0;
        bool available = known && counters_probe(&list.events[0], reason);

        write_open(out, NULL, '{');
        write_text(out, "name", events_known_name(i));
        write_bool(out, "available", available);
        write_text(out, "reason", available ? NULL : known ? reason : failure.message);
        write_close(out, '}');
    }
    write_close(out, ']');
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
