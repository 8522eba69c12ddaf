#include "api/report_health.h"

#include "api/report_figures.h"
#include "observe/vitals.h"

static void write_pauses(struct writer *out, const struct health *health, bool packed)
{
    report_stat(out, "gc_minor_ns", &health->pauses[PAUSE_MINOR], packed);
    report_stat(out, "gc_major_ns", &health->pauses[PAUSE_MAJOR], packed);
    write_count(out, "gc_unmeasured_ns", health->unmeasured_ns);
    write_count(out, "gc_lost", health->lost_pauses);
}

static void write_open_tags(struct writer *out, const struct health *health)
{
    write_open(out, "open", '[');
    for (const struct open_tag *open = health->open; open; open = open->hh.next) {
        write_open(out, NULL, '{');
        write_name(out, "tag", open->text);
        write_count(out, "count", open->count);
        write_count(out, "oldest_ns", open->oldest_ns);
        write_close(out, '}');
    }
    write_close(out, ']');
    if (health->uncertain)
        write_count(out, "open_uncertain", health->uncertain);
}

void report_health(struct writer *out, const struct health *health, unsigned detail)
{
    static const char *const ages[HEALTH_PARTS] = {[HEALTH_HEAP] = "heap_age_ns",
                                                   [HEALTH_LIVE] = "live_age_ns",
                                                   [HEALTH_THREADS] = "threads_age_ns"};
    const struct health_figure *parts = health->parts;

    write_open(out, "health", '{');
    if (parts[HEALTH_PAUSES].known)
        write_pauses(out, health, detail & HEALTH_PACKED);
    for (enum health_part part = HEALTH_HEAP; part < HEALTH_PARTS; part++) {
        if (!parts[part].known)
            continue;
        write_count(out, health_part_names[part], parts[part].value);
        if (detail & HEALTH_AGES)
            write_count(out, ages[part], parts[part].age_ns);
    }
    write_open_tags(out, health);
    write_open(out, "unavailable", '{');
    for (enum health_part part = 0; part < HEALTH_PARTS; part++) {
        if (parts[part].why_not[0])
            write_text(out, health_part_names[part], parts[part].why_not);
    }
    write_close(out, '}');
    write_close(out, '}');
}

void report_span_health(struct writer *out, const struct span *span,
                        const struct process_totals *totals, bool packed)
{
    struct health health;

    vitals_read(span, totals, &health);
    report_health(out, &health, HEALTH_AGES | (packed ? HEALTH_PACKED : 0));
    health_clear(&health);
}
