#include "session/ledger.h"

#include "session/caveats.h"
#include "session/feed.h"
#include "support/memory.h"

static struct ledger_service *service_entry(struct ledger *ledger, const char *name)
{
    struct ledger_service *service;

    HASH_FIND_STR(ledger->services, name, service);
    if (!service && HASH_COUNT(ledger->services) >= LEDGER_SERVICES_MAX) {
        name = LEDGER_SERVICE_OVERFLOW;
        HASH_FIND_STR(ledger->services, name, service);
    }
    if (!service) {
        service = memory_zeroed(1, sizeof(*service));
        service->name = memory_copy_text(name);
        HASH_ADD_KEYPTR(hh, ledger->services, service->name, strlen(name), service);
    }
    return service;
}

static struct ledger_tag *tag_entry(struct ledger *ledger, struct ledger_service *service,
                                    const char *text)
{
    struct ledger_tag *tag;

    HASH_FIND_STR(service->tags, text, tag);
    if (!tag && (ledger->tag_count >= LEDGER_TAGS_MAX ||
                 HASH_COUNT(service->tags) >= LEDGER_SERVICE_TAGS_MAX)) {
        text = TAG_OVERFLOW;
        HASH_FIND_STR(service->tags, text, tag);
    }
    if (!tag) {
        tag = memory_zeroed(1, sizeof(*tag));
        tag->text = memory_copy_text(text);
        HASH_ADD_KEYPTR(hh, service->tags, tag->text, strlen(text), tag);
        ledger->tag_count++;
    }
    return tag;
}

static struct ledger_metric *metric_entry(struct ledger_tag *tag, const struct column *column)
{
    for (size_t i = 0; i < tag->metric_count; i++) {
        if (strcmp(tag->metrics[i].name, column->name) == 0)
            return &tag->metrics[i];
    }
    if (tag->metric_count == LEDGER_METRICS_MAX)
        return NULL;
    tag->metrics = memory_resize(tag->metrics, tag->metric_count + 1, sizeof(*tag->metrics));
    tag->metrics[tag->metric_count] =
        (struct ledger_metric){.name = memory_copy_text(column->name),
                               .unit = column->unit,
                               .has_histogram = column->metric < METRIC_NAMED_COUNT &&
                                                column->name == metric_table[column->metric].name &&
                                                metric_table[column->metric].distribution_exported};
    return &tag->metrics[tag->metric_count++];
}

static void add_stat(struct ledger_metric *metric, enum book book, const struct stat_summary *stat)
{
    if (metric->has_histogram) {
        stat_merge(&metric->stats[book], stat);
    } else {
        metric->stats[book].count += stat->count;
        metric->stats[book].total += stat->total;
    }
}

static void add_row(struct ledger_tag *tag, enum book book, const struct row *row,
                    const struct caveats *caveats)
{
    tag->windows[book] += row->count;
    for (size_t i = 0; i < caveats->column_count; i++) {
        const struct column *column = &caveats->columns[i];
        struct ledger_metric *metric;

        if (column->metric >= METRIC_MAX || !row->stats[column->metric].count)
            continue;
        metric = metric_entry(tag, column);
        if (metric)
            add_stat(metric, book, &row->stats[column->metric]);
    }
}

static struct ledger_service *add_span(struct ledger *ledger, enum book book,
                                       const struct span *span)
{
    struct ledger_service *service = service_entry(ledger, span->session->service);
    struct process_totals totals = span_totals(span);
    uint64_t *counts = service->counts[book];
    struct caveats caveats;

    caveats_collect(span->session, span, &caveats);
    for (const struct row *row = span->tally->rows; row; row = row->hh.next)
        add_row(tag_entry(ledger, service, row->key.tag->text), book, row, &caveats);
    for (const struct tag_counts *tag = span->tally->tags; tag; tag = tag->hh.next) {
        if (tag->points)
            tag_entry(ledger, service, tag->tag->text)->points[book] += tag->points;
        counts[SERVICE_UNMATCHED_END] += tag->unmatched_end;
        counts[SERVICE_UNCLOSED] += tag->unclosed;
        counts[SERVICE_CUT] += tag->cut;
    }
    counts[SERVICE_MARKERS] += span->tally->markers;
    counts[SERVICE_LOST] += totals.lost_markers;
    counts[SERVICE_TRACED_NS] += totals.time_ns;
    counts[SERVICE_COVERED_NS] += metric_gain(totals.blind_ns, totals.time_ns);
    counts[SERVICE_PROBE_NS] += totals.probe_ns;
    return service;
}

void ledger_close_span(struct ledger *ledger, const struct span *span)
{
    if (span->session->service[0])
        add_span(ledger, BOOK_CLOSED, span);
}

static void show_closed(struct ledger_service *service)
{
    service->processes = 0;
    memcpy(service->counts[BOOK_SHOWN], service->counts[BOOK_CLOSED], sizeof(service->highest));
    for (struct ledger_tag *tag = service->tags; tag; tag = tag->hh.next) {
        tag->windows[BOOK_SHOWN] = tag->windows[BOOK_CLOSED];
        tag->points[BOOK_SHOWN] = tag->points[BOOK_CLOSED];
        for (size_t i = 0; i < tag->metric_count; i++) {
            stat_clear(&tag->metrics[i].stats[BOOK_SHOWN]);
            add_stat(&tag->metrics[i], BOOK_SHOWN, &tag->metrics[i].stats[BOOK_CLOSED]);
        }
    }
}

void ledger_read(struct ledger *ledger, struct session *sessions)
{
    struct ledger_service *service;
    struct session *session;

    for (service = ledger->services; service; service = service->hh.next)
        show_closed(service);
    DL_FOREACH(sessions, session) {
        if (!session->attached || !session->service[0])
            continue;
        feed_catch_up(session);
        service = add_span(ledger, BOOK_SHOWN, session->attached);
        service->processes += session->phase == PHASE_TRACING;
    }
    for (service = ledger->services; service; service = service->hh.next) {
        for (unsigned i = 0; i < SERVICE_COUNT_MAX; i++)
            service->highest[i] += metric_gain(service->highest[i], service->counts[BOOK_SHOWN][i]);
    }
}

static void tag_free(struct ledger_tag *tag)
{
    for (size_t i = 0; i < tag->metric_count; i++) {
        free(tag->metrics[i].name);
        for (unsigned book = 0; book < BOOK_COUNT; book++)
            stat_clear(&tag->metrics[i].stats[book]);
    }
    free(tag->metrics);
    free(tag->text);
    free(tag);
}

static void service_free(struct ledger_service *service)
{
    struct ledger_tag *tag = service->tags, *next;

    HASH_CLEAR(hh, service->tags);
    for (; tag; tag = next) {
        next = tag->hh.next;
        tag_free(tag);
    }
    free(service->name);
    free(service);
}

void ledger_clear(struct ledger *ledger)
{
    HASH_RELEASE(ledger->services, service_free);
    ledger->tag_count = 0;
}
