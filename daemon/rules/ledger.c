#include "rules/ledger.h"

#include "lib/memory.h"
#include "observe/attachment.h"
#include "observe/caveats.h"
#include "observe/vitals.h"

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

/* Each process has its own quota of paths that do not exist, so they get only half of the room. */
static struct ledger_tag *row_entry(struct ledger *ledger, struct ledger_service *service,
                                    const struct row *row)
{
    struct tag *tag = (struct tag *)row->key.tag;
    struct ledger_tag *listed;

    HASH_FIND_STR(service->tags, tag->text, listed);
    tag->is_unlisted |= !listed && statuses_all_refused(&row->figures.statuses) &&
                        (ledger->tag_count >= LEDGER_TAGS_MAX / 2 ||
                         HASH_COUNT(service->tags) >= LEDGER_SERVICE_TAGS_MAX / 2);
    return tag_entry(ledger, service, tag->is_unlisted ? TAG_OVERFLOW : tag->text);
}

/* A histogram is kept only where Prometheus gets one. */
static void make_legend(const struct span *span, struct legend *legend)
{
    struct caveats caveats;

    caveats_collect(span->session, span, &caveats);
    caveats_legend(&caveats, false, legend);
    for (size_t i = 0; i < legend->count; i++) {
        enum metric metric = metric_named(legend->entries[i].name);

        legend->entries[i].totals_only =
            metric == METRIC_NONE || !metric_table[metric].exported.name;
    }
}

static void add_health(struct health *sum, enum book book, const struct span *span,
                       const struct process_totals *totals)
{
    struct health health;

    vitals_read(span, totals, &health);
    if (book == BOOK_SHOWN && session_is_tracing(span->session))
        health_merge(sum, &health, HEALTH_AT_ONCE);
    else
        health_merge_pauses(sum, &health);
    health_clear(&health);
}

static struct ledger_service *add_span(struct ledger *ledger, enum book book,
                                       const struct span *span)
{
    struct ledger_service *service = service_entry(ledger, attachment_service(span->session));
    struct process_totals totals = span_totals(span);
    uint64_t *counts = service->counts[book];
    struct legend legend;

    make_legend(span, &legend);
    for (const struct row *row = span->tally->rows; row; row = row->hh.next)
        figures_merge(&row_entry(ledger, service, row)->figures[book], &service->legend,
                      &row->figures, &legend);
    legend_clear(&legend);
    for (const struct tag_counts *tag = span->tally->tags; tag; tag = tag->hh.next) {
        if (tag->sums[TAG_POINTS])
            tag_entry(ledger, service, tag->tag->text)->figures[book].sums[TAG_POINTS] +=
                tag->sums[TAG_POINTS];
        counts[SERVICE_UNMATCHED_END] += tag->sums[TAG_UNMATCHED_END];
        sums_add(counts + SERVICE_UNCLOSED, tag->sums + TAG_UNCLOSED, FATE_COUNT);
    }
    counts[SERVICE_MARKERS] += span->tally->markers;
    counts[SERVICE_LOST] += totals.lost_markers;
    counts[SERVICE_TRACED_NS] += totals.time_ns;
    counts[SERVICE_COVERED_NS] += metric_gain(totals.blind_ns, totals.time_ns);
    counts[SERVICE_PROBE_NS] += totals.probe_ns;
    add_health(&service->health[book], book, span, &totals);
    return service;
}

static void on_attach_closing(void *ledger, struct session *session)
{
    if (attachment_service(session)[0])
        add_span(ledger, BOOK_CLOSED, attachment_span(session));
}

void ledger_listen(struct ledger *ledger, struct manager *manager)
{
    ledger->listener = (struct session_listener){.on[SESSION_ATTACH_CLOSING] = on_attach_closing,
                                                 .context = ledger};
    manager_listen(manager, &ledger->listener);
}

static void show_closed(struct ledger_service *service)
{
    service->processes = service->reduced = 0;
    health_clear(&service->health[BOOK_SHOWN]);
    health_merge_pauses(&service->health[BOOK_SHOWN], &service->health[BOOK_CLOSED]);
    memcpy(service->counts[BOOK_SHOWN], service->counts[BOOK_CLOSED], sizeof(service->highest));
    for (struct ledger_tag *tag = service->tags; tag; tag = tag->hh.next) {
        figures_clear(&tag->figures[BOOK_SHOWN]);
        figures_merge(&tag->figures[BOOK_SHOWN], NULL, &tag->figures[BOOK_CLOSED], NULL);
    }
}

void ledger_read(struct ledger *ledger, struct session *sessions)
{
    struct ledger_service *service;
    struct session *session;

    for (service = ledger->services; service; service = service->hh.next)
        show_closed(service);
    for (session = sessions; session; session = session_next(session)) {
        if (!attachment_span(session) || !attachment_service(session)[0])
            continue;
        session_catch_up(session);
        service = add_span(ledger, BOOK_SHOWN, attachment_span(session));
        service->processes += session_is_tracing(session);
        service->reduced += session_is_tracing(session) && session_detail(session).missing;
    }
    for (service = ledger->services; service; service = service->hh.next) {
        for (unsigned i = 0; i < SERVICE_COUNT_MAX; i++)
            service->highest[i] += metric_gain(service->highest[i], service->counts[BOOK_SHOWN][i]);
    }
}

static void tag_free(struct ledger_tag *tag)
{
    for (unsigned book = 0; book < BOOK_COUNT; book++)
        figures_clear(&tag->figures[book]);
    free(tag->text);
    free(tag);
}

static void service_free(struct ledger_service *service)
{
    HASH_RELEASE(service->tags, tag_free);
    for (unsigned book = 0; book < BOOK_COUNT; book++)
        health_clear(&service->health[book]);
    legend_clear(&service->legend);
    free(service->name);
    free(service);
}

void ledger_clear(struct ledger *ledger)
{
    HASH_RELEASE(ledger->services, service_free);
    ledger->tag_count = 0;
}
