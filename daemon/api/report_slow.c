#include "api/report_slow.h"

#include "session/slowest.h"
#include "support/clock.h"

static void write_tag(struct writer *out, const struct span *span, const struct caveats *caveats,
                      const struct tag *tag, const struct slow_list *list, int64_t offset_ns)
{
    write_open(out, NULL, '{');
    write_text(out, "tag", tag->text);
    write_count(out, "dropped_ns", list->dropped_ns);
    write_open(out, "windows", '[');
    for (size_t i = 0; i < list->count; i++) {
        write_open(out, NULL, '{');
        write_count(out, "start_unix_ns", list->windows[i]->start_ns + offset_ns);
        slowest_write_fields(out, list->windows[i], span->session->pid, caveats);
        write_close(out, '}');
    }
    write_close(out, ']');
    write_close(out, '}');
}

void report_slow(struct writer *out, const struct span *span, const struct caveats *caveats,
                 uint64_t since_unix_ns, uint64_t until_unix_ns)
{
    const struct slow_store *store = &span->tally->slow;
    int64_t offset_ns = slowest_clock_offset_ns();
    uint64_t now_ns = clock_now_ns(), since_ns = metric_gain(offset_ns, since_unix_ns);
    uint64_t until_ns = until_unix_ns ? metric_gain(offset_ns, until_unix_ns) : now_ns;

    if (store->period_end_ns && since_ns < slow_horizon_ns(now_ns))
        since_ns = slow_horizon_ns(now_ns);
    if (until_ns > now_ns)
        until_ns = now_ns;
    write_open(out, "range", '{');
    write_count(out, "since_unix_ns",
                (since_ns > span->start.time_ns ? since_ns : span->start.time_ns) + offset_ns);
    write_count(out, "until_unix_ns",
                until_unix_ns && until_ns < now_ns ? until_unix_ns : now_ns + offset_ns);
    write_close(out, '}');
    write_open(out, "slow", '[');
    for (const struct slow_tag *tag = store->tags; tag; tag = tag->hh.next) {
        struct slow_list list;

        slow_list(store, tag->tag, since_ns, until_ns, &list);
        if (list.count || list.dropped_ns)
            write_tag(out, span, caveats, tag->tag, &list, offset_ns);
    }
    write_close(out, ']');
}
