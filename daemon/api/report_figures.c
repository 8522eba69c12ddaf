#include "api/report_figures.h"

#include <stdio.h>

#include "lib/packed.h"
#include "model/observer.h"
#include "observe/reduced.h"

void report_histogram(struct writer *out, const struct stat_summary *stat, bool packed)
{
    struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX];
    size_t count = stat_buckets(stat, buckets);

    if (!packed) {
        write_buckets(out, "histogram", buckets, count);
        return;
    }
    write_open(out, "histogram", '"');
    packed_write_buckets(out, buckets, count);
    write_close(out, '"');
}

/* Returns the number of buckets. */
static size_t summarise(const struct stat_summary *stat, struct packed_stats *stats,
                        struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX])
{
    size_t count = stat_buckets(stat, buckets);

    *stats = (struct packed_stats){stat->count, stat->total, stat->min, stat->max,
                                   .stddev = stat_stddev(stat)};
    for (size_t i = 0; i < HISTOGRAM_PERCENTILES; i++) {
        uint64_t rank = histogram_rank(stat->count, histogram_percentiles[i].per_mille);

        stats->percentiles[i] = histogram_value_at(buckets, count, rank, stat->min, stat->max);
    }
    return count;
}

static void write_statistics(struct writer *out, const struct stat_summary *stat, unsigned detail)
{
    struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX];
    struct packed_stats stats;
    size_t count = summarise(stat, &stats, buckets);

    write_count(out, "min", stats.min);
    write_count(out, "max", stats.max);
    write_real(out, "mean", stat_mean(stat));
    write_real(out, "stddev", stats.stddev);
    for (size_t i = 0; i < HISTOGRAM_PERCENTILES; i++)
        write_count(out, histogram_percentiles[i].name, stats.percentiles[i]);
    if ((detail & REPORT_HISTOGRAMS) && (detail & REPORT_PACKED))
        report_histogram(out, stat, true);
    else if (detail & REPORT_HISTOGRAMS)
        write_buckets(out, "histogram", buckets, count);
}

/* In place of the object of a metric that has its statistics and no other field. */
static void write_packed(struct writer *out, const char *name, const struct stat_summary *stat,
                         unsigned detail)
{
    struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX];
    struct packed_stats stats;
    size_t count = summarise(stat, &stats, buckets);

    write_open(out, name, '"');
    packed_write_stats(out, &stats);
    packed_write_buckets(out, buckets, detail & REPORT_HISTOGRAMS ? count : 0);
    write_close(out, '"');
}

void report_stat(struct writer *out, const char *name, const struct stat_summary *stat, bool packed)
{
    write_open(out, name, '{');
    write_count(out, "count", stat->count);
    write_count(out, "total", stat->total);
    if (stat->count)
        write_statistics(out, stat, REPORT_HISTOGRAMS | (packed ? REPORT_PACKED : 0));
    write_close(out, '}');
}

static const struct stat_summary *stat_of(const struct figures *figures,
                                          const struct legend *legend, enum metric metric,
                                          bool corrected)
{
    const struct legend_entry *entry = legend_find(legend, metric_table[metric].name, corrected);

    return figures_stat(figures, entry ? entry->slot : figures->slot_count);
}

static void write_measured(struct writer *out, const struct figures *figures,
                           const struct legend_entry *entry, unsigned detail)
{
    const struct stat_summary *stat = figures_stat(figures, entry->slot);

    write_count(out, "count", stat->count);
    write_count(out, "total", stat->total);
    if ((detail & REPORT_STATISTICS) && !entry->totals_only)
        write_statistics(out, stat, detail);
}

static void write_estimated(struct writer *out, uint64_t count, uint64_t total)
{
    write_count(out, "count", count);
    write_count(out, "total", total);
    write_real(out, "mean", (double)total / (double)count);
    write_bool(out, "estimated", true);
}

bool report_has_samples(const struct figures *figures, enum metric metric)
{
    return (metric == METRIC_CPU && figures->sums[TAG_CPU_ESTIMATES]) ||
           (metric == METRIC_CPU_WITH_FORKS && figures->sums[TAG_WITH_FORKS_ESTIMATES]);
}

/* `sums` are the number of the estimates and their total. */
static void write_sampled(struct writer *out, const struct figures *figures,
                          const struct legend *legend, unsigned detail, enum metric metric,
                          const uint64_t *sums)
{
    const struct stat_summary *measured = stat_of(figures, legend, metric, false);
    const struct metric_info *info = &metric_table[metric];

    if (!sums[0])
        return;
    write_open(out, info->name, '{');
    if (detail & REPORT_UNITS)
        write_text(out, "unit", info->unit);
    write_estimated(out, measured->count + sums[0], measured->total + sums[1]);
    write_count(out, "samples", (sums[1] + SAMPLE_PERIOD_NS / 2) / SAMPLE_PERIOD_NS);
    if (measured->count) {
        write_open(out, "measured", '{');
        write_measured(out, figures, legend_find(legend, info->name, false), detail);
        write_close(out, '}');
    }
    write_close(out, '}');
}

static void write_each(struct writer *out, const struct figures *figures,
                       const struct legend *legend, unsigned detail, bool corrected)
{
    uint64_t cpu_ns = stat_of(figures, legend, METRIC_CPU, false)->total;
    bool sampled = !corrected && figures->sums[TAG_CPU_ESTIMATES];

    for (size_t i = 0; i < legend->count; i++) {
        const struct legend_entry *entry = &legend->entries[i];
        const struct stat_summary *stat = figures_stat(figures, entry->slot);
        uint64_t uncounted_ns = figures_uncounted_ns(figures, entry->slot);
        bool has_statistics = (detail & REPORT_STATISTICS) && !entry->totals_only;

        if (entry->corrected != corrected || !stat->count ||
            (sampled && report_has_samples(figures, metric_named(entry->name))))
            continue;
        if ((detail & REPORT_PACKED) && has_statistics && !(detail & REPORT_UNITS) &&
            !uncounted_ns) {
            write_packed(out, entry->name, stat, detail);
            continue;
        }
        write_open(out, entry->name, '{');
        if (detail & REPORT_UNITS)
            write_text(out, "unit", entry->unit);
        write_measured(out, figures, entry, detail);
        if (uncounted_ns && cpu_ns)
            write_real(out, "counted_share", 1 - (double)uncounted_ns / (double)cpu_ns);
        write_close(out, '}');
    }
    if (!sampled)
        return;
    write_sampled(out, figures, legend, detail, METRIC_CPU, figures->sums + TAG_CPU_ESTIMATES);
    write_sampled(out, figures, legend, detail, METRIC_CPU_WITH_FORKS,
                  figures->sums + TAG_WITH_FORKS_ESTIMATES);
}

static void write_requests(struct writer *out, const struct figures *figures)
{
    const struct statuses *statuses = &figures->statuses;
    char key[16];

    if (figures->sums[TAG_SHARED])
        write_count(out, "shared", figures->sums[TAG_SHARED]);
    if (!statuses->count)
        return;
    write_open(out, "statuses", '{');
    for (size_t i = 0; i < statuses->count; i++) {
        unsigned status = statuses->list[i].status;

        snprintf(key, sizeof(key), "%u%s", status, status < STATUS_CLASSES ? "xx" : "");
        write_count(out, key, statuses->list[i].count);
    }
    write_close(out, '}');
}

void report_metrics(struct writer *out, const struct figures *figures, const struct legend *legend,
                    unsigned detail)
{
    write_open(out, "metrics", '{');
    write_each(out, figures, legend, detail, false);
    write_close(out, '}');
    reduced_write_counts(out, figures);
    write_requests(out, figures);
}

static void write_estimate(struct writer *out, enum metric metric, uint64_t count, uint64_t total)
{
    write_open(out, metric_table[metric].name, '{');
    write_estimated(out, count, total);
    write_close(out, '}');
}

/* The kernel knows user from system time only at its ticks, so these give just the proportion. */
static void write_estimates(struct writer *out, const struct stat_summary *cpu,
                            const uint64_t *sums)
{
    uint64_t ticked_ns = sums[TAG_USER_TICKED_NS] + sums[TAG_SYSTEM_TICKED_NS], user_ns;

    if (!cpu->count || !ticked_ns)
        return;
    user_ns = (unsigned __int128)cpu->total * sums[TAG_USER_TICKED_NS] / ticked_ns;
    write_estimate(out, METRIC_PROCESS_USER, cpu->count, user_ns);
    write_estimate(out, METRIC_PROCESS_SYSTEM, cpu->count, cpu->total - user_ns);
}

void report_estimate_units(struct writer *out)
{
    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++) {
        if (metric_table[metric].estimated)
            write_text(out, metric_table[metric].name, metric_table[metric].unit);
    }
}

void report_row(struct writer *out, const struct figures *figures, const struct legend *legend,
                unsigned detail)
{
    const struct stat_summary *cpu = stat_of(figures, legend, METRIC_CPU, false);
    const struct stat_summary *corrected_cpu = stat_of(figures, legend, METRIC_CPU, true);
    const struct stat_summary *probe = stat_of(figures, legend, METRIC_PROBE, false);
    const uint64_t *sums = figures->sums;

    write_count(out, "count", sums[TAG_WINDOWS]);
    write_open(out, "metrics", '{');
    write_each(out, figures, legend, detail, false);
    write_estimates(out, stat_of(figures, legend, METRIC_PROCESS_CPU, false), sums);
    write_close(out, '}');
    reduced_write_counts(out, figures);
    write_requests(out, figures);
    write_open(out, "self", '{');
    write_count(out, "wall_ns", sums[TAG_SELF_WALL_NS]);
    if (cpu->count || sums[TAG_CPU_ESTIMATES])
        write_count(out, "cpu_ns", sums[TAG_SELF_CPU_NS]);
    write_close(out, '}');
    /* Unless all three cover the same windows, the share of the probes is not known. */
    if (probe->count && probe->count == cpu->count && probe->count == corrected_cpu->count &&
        !sums[TAG_CPU_ESTIMATES]) {
        write_open(out, "probes", '{');
        write_count(out, "wall_ns", probe->total);
        write_count(out, "cpu_ns", metric_gain(corrected_cpu->total, cpu->total));
        write_close(out, '}');
    }
    if ((detail & REPORT_CORRECTED) && corrected_cpu->count) {
        write_open(out, "corrected", '{');
        write_each(out, figures, legend, detail, true);
        write_close(out, '}');
    }
    if (sums[TAG_CLAMPED]) {
        write_open(out, "clamped", '{');
        write_count(out, "count", sums[TAG_CLAMPED]);
        write_count(out, "excess_ns", sums[TAG_CLAMPED_NS]);
        write_close(out, '}');
    }
}

void report_point(struct writer *out, const char *tag, const uint64_t sums[TAG_MARKER_SUMS])
{
    if (!sums[TAG_POINTS])
        return;
    write_open(out, NULL, '{');
    write_name(out, "tag", tag);
    write_count(out, "count", sums[TAG_POINTS]);
    write_close(out, '}');
}

static void write_unpaired(struct writer *out, const uint64_t *sums)
{
    write_count(out, "unmatched_end", sums[TAG_UNMATCHED_END]);
    for (enum window_fate fate = 0; fate < FATE_COUNT; fate++) {
        if (fate == FATE_UNCLOSED || sums[TAG_UNCLOSED + fate])
            write_count(out, window_fate_name(fate), sums[TAG_UNCLOSED + fate]);
    }
    if (sums[TAG_HUNG_UP])
        write_count(out, "hung_up", sums[TAG_HUNG_UP]);
}

void report_tag(struct writer *out, const char *tag, const uint64_t sums[TAG_MARKER_SUMS],
                uint64_t open)
{
    bool any = open;

    for (enum tag_sum sum = TAG_UNMATCHED_END; sum < TAG_MARKER_SUMS; sum++)
        any |= sums[sum] != 0;
    if (!any)
        return;
    write_open(out, NULL, '{');
    write_name(out, "tag", tag);
    write_unpaired(out, sums);
    if (sums[TAG_LATE_ENDS])
        write_count(out, "late_ends", sums[TAG_LATE_ENDS]);
    write_count(out, "crossed", sums[TAG_CROSSED]);
    write_count(out, "open", open);
    write_close(out, '}');
}

void report_anomalies(struct writer *out, const uint64_t sums[TAG_MARKER_SUMS], uint64_t lost)
{
    write_open(out, "anomalies", '{');
    write_count(out, "lost", lost);
    write_unpaired(out, sums);
    write_close(out, '}');
}
