/* Takes each record apart, and hands it to the part of the model that it concerns. */
#include "model/calls.h"
#include "model/pairing.h"
#include "model/threads.h"

/* A record, taken apart. */
struct parts {
    const struct record *head;
    const uint64_t *values;
    const char *text;
    size_t text_bytes; /* without the NUL */
};

/* GHC sends some texts as an event and again as a marker. */
static bool is_twin(struct thread *thread, const struct marker *marker, const struct parts *record)
{
    uint64_t identity = marker->sent_twice ? tag_identity(record->text, record->text_bytes) : 0;
    bool twin = marker->sent_twice && thread->twin_awaited && thread->twin_identity == identity &&
                thread->twin_kind != record->head->kind;

    thread->twin_awaited = marker->sent_twice && !twin;
    thread->twin_identity = identity;
    thread->twin_kind = record->head->kind;
    return twin;
}

static void count_point(struct model *model, const struct marker *marker)
{
    struct tag *tag = tag_intern(&model->point_tags, tag_identity(marker->tag, marker->tag_bytes),
                                 marker->tag, marker->tag_bytes);
    struct tally *tally;

    DL_FOREACH(model->tallies, tally)
        tally_tag_counts(tally, tag)->points++;
}

/* Returns its thread, or null if it is dropped. */
static struct thread *count_marker(struct model *model, enum thread_kind kind,
                                   const struct parts *record)
{
    struct thread *thread =
        model_get_thread(model, (struct thread_key){record->head->thread, kind});
    struct tally *tally;

    if (!thread) {
        model->dropped_markers++;
        return NULL;
    }
    if (thread->losses != record->head->losses) {
        thread->losses = record->head->losses;
        pairing_give_up(model, thread);
        calls_forget(model, thread);
    }
    thread->markers++;
    DL_FOREACH(model->tallies, tally)
        tally->markers++;
    return thread;
}

static void take_call(struct model *model, const struct parts *record)
{
    struct thread *thread = count_marker(model, THREAD_OS, record);

    if (!thread || calls_take(model, thread, (const struct call_hit *)record->text, record->values,
                              record->head->value_count))
        return;
    model->dropped_markers++;
    pairing_give_up(model, thread);
    calls_forget(model, thread);
}

static void take_marker(struct model *model, enum thread_kind kind, const struct marker *marker,
                        const struct parts *record)
{
    struct thread *thread = count_marker(model, kind, record);

    if (!thread || is_twin(thread, marker, record))
        return;
    if (marker->role == MARKER_START)
        pairing_start(model, thread, marker, record->values, record->head->value_count);
    else if (marker->role == MARKER_END)
        pairing_end(model, thread, marker, record->values, record->head->value_count);
    else
        count_point(model, marker);
}

static void take_thread_end(struct model *model, enum thread_kind kind, const struct parts *record)
{
    struct thread *thread =
        model_get_thread(model, (struct thread_key){record->head->thread, kind});
    const uint64_t *usage = record->values;

    if (!thread)
        return;
    if (record->text_bytes)
        model_set_label(model, thread, record->text, record->text_bytes, true);
    model_set_usage(
        model, thread,
        &(struct thread_usage){usage[USAGE_SLICES], usage[USAGE_CPU], usage[USAGE_ALLOC]});
    model_end_thread(model, thread);
}

static bool take_apart(const void *data, size_t bytes, struct parts *record)
{
    const struct record *head = data;

    if (bytes < sizeof(*head) || head->value_count > METER_MAX ||
        bytes < sizeof(*head) + head->value_count * sizeof(uint64_t) + head->text_bytes)
        return false;
    record->head = head;
    record->values = (const uint64_t *)(head + 1);
    record->text = (const char *)(record->values + head->value_count);
    record->text_bytes = strnlen(record->text, head->text_bytes);
    if (head->kind == RECORD_CALL && head->text_bytes != sizeof(struct call_hit))
        return false;
    if (head->kind <= RECORD_GHC_MARKER || head->kind == RECORD_CALL)
        return head->value_count >= METERS_OF_OS_THREAD;
    return head->kind < RECORD_THREAD_END || head->kind >= RECORD_FOR_OBSERVERS ||
           head->value_count >= USAGE_MAX;
}

bool model_record(struct model *model, const void *data, size_t bytes)
{
    static const enum marker_role roles[] = {
        [RECORD_START] = MARKER_START, [RECORD_END] = MARKER_END, [RECORD_POINT] = MARKER_POINT};
    struct marker marker;
    struct parts record;
    enum record_kind kind;

    if (!take_apart(data, bytes, &record))
        return false;
    kind = record.head->kind;
    switch (kind) {
    case RECORD_START:
    case RECORD_END:
    case RECORD_POINT:
        marker = (struct marker){
            .role = roles[kind], .tag = record.text, .tag_bytes = record.text_bytes};
        take_marker(model, THREAD_OS, &marker, &record);
        return true;
    case RECORD_GHC_EVENT:
    case RECORD_GHC_MARKER:
        grammar_parse(model->config, record.text, record.text_bytes, &marker);
        take_marker(model, THREAD_HASKELL, &marker, &record);
        return true;
    case RECORD_CALL:
        take_call(model, &record);
        return true;
    case RECORD_LABEL:
    case RECORD_THREAD_NAME:
        model_set_label(
            model, model_get_thread(model, (struct thread_key){record.head->thread, THREAD_OS}),
            record.text, record.text_bytes, kind == RECORD_THREAD_NAME);
        return true;
    case RECORD_GHC_LABEL:
        /* Any thread may label another, even one that has ended. */
        model_set_label(
            model,
            model_get_live_thread(model, (struct thread_key){record.head->thread, THREAD_HASKELL}),
            record.text, record.text_bytes, false);
        return true;
    case RECORD_GHC_THREAD_END:
        take_thread_end(model, THREAD_HASKELL, &record);
        return true;
    case RECORD_THREAD_END:
        take_thread_end(model, THREAD_OS, &record);
        /* fall through */
    case RECORD_CPU_IN:
    case RECORD_CPU_OUT:
    case RECORD_GHC_IN:
    case RECORD_GHC_OUT:
    case RECORD_GC_IN:
    case RECORD_GC_OUT:
        if (model->activity)
            activity_record(model->activity, kind, record.head->thread, record.values);
        return true;
    case RECORD_GC_PAUSE:
    case RECORD_STACK:
    case RECORD_GHC_BLOCKED:
    case RECORD_GHC_UNBLOCKED:
        for (struct observer *observer = model->observers; observer; observer = observer->next) {
            if (observer->record)
                observer->record(observer, record.head, bytes);
        }
        return true;
    }
    return false;
}
