#include "report/probes.h"

#include <string.h>

const char *const probes_timed_names[] = {[TIMED_WALL] = "wall_ns", [TIMED_CPU] = "cpu_ns"};

enum timed probes_timed(const char *metric)
{
    enum timed timed = 0;

    while (timed < TIMED_COUNT && strcmp(metric, probes_timed_names[timed]) != 0)
        timed++;
    return timed;
}

void probes_merge(struct row *merged, const struct rows *rows)
{
    if (list_any(row, rows, !row->probes.present))
        return;
    merged->probes.present = true;
    list_each(row, rows) {
        for (enum timed timed = 0; timed < TIMED_COUNT; timed++)
            number_add(&merged->probes.ns[timed], row->probes.ns[timed]);
        merged->probes.subtracted |= row->probes.subtracted;
    }
    probes_add_shares(merged);
}

double probes_subtracted_ns(const struct row *row, const char *metric)
{
    enum timed timed = row->probes.subtracted ? probes_timed(metric) : TIMED_COUNT;

    return timed < TIMED_COUNT ? number_get(row->probes.ns[timed]) : 0;
}

void probes_add_shares(struct row *row)
{
    struct probe_cost *probes = &row->probes;

    for (enum timed timed = 0; timed < TIMED_COUNT; timed++) {
        const char *metric = probes_timed_names[timed];
        double whole_ns = row_get(row, metric, STAT_TOTAL) + probes_subtracted_ns(row, metric);

        if (whole_ns > 0 && number_known(probes->ns[timed]))
            probes->share[timed] = number_real(fmin(1, number_get(probes->ns[timed]) / whole_ns));
    }
    if (probes->subtracted)
        probes->rough =
            (struct flag){true, probes_rough(row, "wall_ns") || probes_rough(row, "cpu_ns")};
}

bool probes_notable(const struct probe_cost *probes)
{
    return fmax(number_get(probes->share[TIMED_WALL]), number_get(probes->share[TIMED_CPU])) >
           PROBES_NOTABLE_SHARE;
}

bool probes_rough(const struct row *row, const char *metric)
{
    enum timed timed = row->probes.subtracted ? probes_timed(metric) : TIMED_COUNT;

    return timed < TIMED_COUNT && number_get(row->probes.share[timed]) > PROBES_CORRECTABLE_SHARE;
}
