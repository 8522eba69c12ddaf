#include "session/coverage.h"

#include <sys/param.h>

#include "model/measure.h"

void coverage_lose(struct coverage *coverage, uint64_t since_ns)
{
    coverage->blind_since_ns = coverage->blind_since_ns ?: since_ns;
}

void coverage_regain(struct coverage *coverage, uint64_t now_ns)
{
    if (!coverage->blind_since_ns)
        return;
    coverage->blind_total_ns = coverage_blind_ns(coverage, now_ns);
    coverage->blind_until_ns = now_ns;
    coverage->blind_since_ns = 0;
}

void coverage_code_mapped(struct coverage *coverage, uint64_t time_ns)
{
    coverage->mapped_since_ns = coverage->mapped_since_ns ?: time_ns;
    coverage->unscanned_since_ns = coverage->unscanned_since_ns ?: time_ns;
}

uint64_t coverage_begin_scan(struct coverage *coverage, uint64_t now_ns)
{
    uint64_t since_ns = coverage->mapped_since_ns;

    coverage->mapped_since_ns = 0;
    coverage->scan_began_ns = now_ns;
    return since_ns;
}

uint64_t coverage_seen_ns(const struct coverage *coverage, uint64_t now_ns)
{
    return now_ns - coverage_blind_ns(coverage, now_ns);
}

uint64_t coverage_blind_ns(const struct coverage *coverage, uint64_t now_ns)
{
    uint64_t from_ns = MAX(coverage->blind_since_ns, coverage->blind_until_ns);

    return coverage->blind_total_ns + (coverage->blind_since_ns ? metric_gain(from_ns, now_ns) : 0);
}
