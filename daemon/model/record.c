/* Takes each record apart, and hands it to the part of the model that it concerns. */
#include <stdio.h>

#include "model/calls.h"
#include "model/estimates.h"
#include "model/forks.h"
#include "model/jobs.h"
#include "model/model.h"
#include "model/pairing.h"
#include "model/requests.h"
#include "model/threads.h"
#include "model/wakes.h"

#define READ_AHEAD_BYTES 1024

/* A record, taken apart. */
struct record_view {
    const struct record *head;
    const uint64_t *values;
    const char *text;
    size_t text_bytes; /* without the NUL */
};

/* GHC sends some texts as an event and again as a marker. */
static bool is_twin(struct thread *thread, const struct marker *marker,
                    const struct record_view *record)
{
    uint64_t identity = marker->sent_twice ? tag_identity(record->text, record->text_bytes) : 0;
    bool twin = marker->sent_twice && thread->twin_awaited && thread->twin_identity == identity &&
                thread->twin_kind != record->head->kind;

    thread->twin_awaited = marker->sent_twice && !twin;
    thread->twin_identity = identity;
    thread->twin_kind = record->head->kind;
    return twin;
}

static void count_point(struct model *model, const struct thread *thread,
                        const struct marker *marker)
{
    struct tag *tag = tag_intern(&model->point_tags, tag_identity(marker->tag, marker->tag_bytes),
                                 marker->tag, marker->tag_bytes);
    struct tally *tally;

    DL_FOREACH(model->tallies, tally)
        tally_tag_counts(tally, tag)->sums[TAG_POINTS]++;
    if (model->progress)
        progress_count(model->progress, thread->key, marker, thread->totals.wall_ns,
                       (struct virtual_time){0});
}

/* Returns its thread, or null if it is dropped. */
static struct thread *count_marker(struct model *model, enum thread_kind kind,
                                   const struct record_view *record)
{
    struct thread *thread = threads_get(model, (struct thread_key){record->head->thread, kind});
    struct tally *tally;

    if (!thread) {
        model->dropped_markers++;
        return NULL;
    }
    /* A report reads names from /proc, and may have seen one that held only between markers. */
    if (thread->label_is_name && thread->marker_name[0] &&
        (!thread->label || strcmp(thread->label, thread->marker_name) != 0))
        threads_set_label(model, thread, thread->marker_name, strlen(thread->marker_name), true);
    if (thread->losses != record->head->losses) {
        thread->losses = record->head->losses;
        pairing_break(model, thread);
        calls_forget(model, thread);
    }
    thread->totals =
        (struct cost){record->values[METER_TIME], record->values[METER_CPU] + thread->sampled_ns,
                      record->head->value_count > METER_ALLOC ? record->values[METER_ALLOC] : 0};
    thread->runs = kind == THREAD_OS || !(outages_during(&model->outages, thread->totals.wall_ns,
                                                         thread->totals.wall_ns) &
                                          DETAIL_SLICES);
    if (model->gap_end_ns == MODEL_GAP_OPEN && !model->losing)
        model->gap_end_ns = record->values[METER_TIME];
    DL_FOREACH(model->tallies, tally)
        tally->markers++;
    return thread;
}

static void take_call(struct model *model, const struct record_view *record)
{
    struct thread *thread = count_marker(model, THREAD_OS, record);

    model->has_marked = true;
    if (!thread || calls_take(model, thread, (const struct call_hit *)record->text, record->values,
                              record->head->value_count))
        return;
    model->dropped_markers++;
    pairing_note_gap(model, FATE_BROKEN);
    pairing_break(model, thread);
    calls_forget(model, thread);
}

static void take_marker(struct model *model, enum thread_kind kind, const struct marker *marker,
                        const struct record_view *record)
{
    struct thread *thread = count_marker(model, kind, record);

    model->has_marked = true;
    if (!thread || is_twin(thread, marker, record))
        return;
    if (marker->role == MARKER_START && (thread->requests || thread->serves) &&
        requests_absorb(thread, marker))
        return;
    if (marker->role == MARKER_START)
        pairing_start(model, thread, marker, record->values, record->head->value_count);
    else if (marker->role == MARKER_END)
        pairing_end(model, thread, marker, record->values, record->head->value_count);
    else
        count_point(model, thread, marker);
}

static bool take_job(struct model *model, const struct record_view *record)
{
    const struct job_hit *hit = (const struct job_hit *)record->text;
    struct thread *thread;

    if (hit->kind >= THREAD_KIND_COUNT)
        return false;
    thread = count_marker(model, hit->kind, record);
    if (thread)
        jobs_take(model, thread, hit);
    return true;
}

static bool take_request(struct model *model, const struct record_view *record)
{
    const struct http_begin *begin = (const struct http_begin *)record->text;
    const struct http_end *end = (const struct http_end *)record->text;
    const struct http_request_id *id = (const struct http_request_id *)record->text;
    size_t bytes = record->head->text_bytes, head_bytes = offsetof(struct http_begin, text);
    bool begins = record->head->kind == RECORD_HTTP_BEGIN;
    struct thread *thread;

    if (begins ? bytes <= head_bytes || bytes > sizeof(*begin)
               : bytes != sizeof(*end) || end->status > STATUS_MAX)
        return false;
    if (!begins && end->outcome != HTTP_END_ANSWERED) {
        requests_give_up(model, end);
        return true;
    }
    if (id->thread_kind >= THREAD_KIND_COUNT || record->head->value_count < METERS_OF_OS_THREAD)
        return false;
    thread = count_marker(model, id->thread_kind, record);
    if (thread && begins)
        requests_begin(model, thread, begin, strnlen(begin->text, bytes - head_bytes),
                       record->values, record->head->value_count);
    else if (thread)
        requests_answer(model, thread, end, record->values, record->head->value_count);
    return true;
}

static void take_ghc_marker(struct model *model, const struct record_view *record)
{
    struct marker marker;

    grammar_parse(model->spellings, record->text, record->text_bytes, &marker);
    take_marker(model, THREAD_HASKELL, &marker, record);
}

static void take_unread(struct model *model, const struct record_view *record)
{
    const struct unread_text *unread = (const struct unread_text *)record->text;
    struct record head = *record->head;
    char text[RECORD_TEXT_MAX];
    struct thread *thread;
    struct tally *tally;

    if (model->read_text && model->read_text(model->owner, unread->address, text, sizeof(text))) {
        head.kind = unread->kind;
        take_ghc_marker(model, &(struct record_view){&head, record->values, text, strlen(text)});
        return;
    }
    model->dropped_markers++;
    model->loss_era++;
    DL_FOREACH(model->tallies, tally)
        tally->unread_markers++;
    pairing_note_gap(model, FATE_BROKEN);
    thread = threads_get(model, (struct thread_key){head.thread, THREAD_HASKELL});
    if (thread)
        pairing_break(model, thread);
}

static void take_name(struct model *model, const struct record_view *record)
{
    struct thread *thread =
        threads_get(model, (struct thread_key){record->head->thread, THREAD_OS});

    if (thread)
        snprintf(thread->marker_name, sizeof(thread->marker_name), "%.*s", (int)record->text_bytes,
                 record->text);
    threads_set_label(model, thread, record->text, record->text_bytes, true);
}

static void take_thread_end(struct model *model, enum thread_kind kind,
                            const struct record_view *record)
{
    struct thread *thread = threads_get(model, (struct thread_key){record->head->thread, kind});
    const uint64_t *usage = record->values;

    if (!thread)
        return;
    if (record->text_bytes)
        threads_set_label(model, thread, record->text, record->text_bytes, true);
    threads_set_usage(
        model, thread,
        &(struct thread_usage){usage[USAGE_SLICES], usage[USAGE_CPU], usage[USAGE_ALLOC]});
    thread->totals = (struct cost){usage[USAGE_TIME], usage[USAGE_CPU] + thread->sampled_ns,
                                   kind == THREAD_OS ? 0 : usage[USAGE_ALLOC]};
    model_thread_ended(model, thread->key);
}

static bool take_wait(struct model *model, const struct record_view *record)
{
    bool is_sleep = record->head->kind == RECORD_SLEEP;
    size_t bytes = record->head->text_bytes;
    struct wait_seen seen = {.values = record->values, .kind = THREAD_HASKELL};
    struct thread *thread;

    if (bytes > sizeof(seen.target) || record->values[WAITED_CAUSE] >= WAIT_CAUSES)
        return false;
    memcpy(&seen.target, record->text, bytes);
    if (seen.target.kind >= TARGET_KINDS || seen.target.name_bytes > sizeof(seen.target.name))
        return false;
    if (is_sleep && record->values[WAITED_KIND] == THREAD_OS)
        seen.kind = THREAD_OS;
    thread = threads_find(model, (struct thread_key){record->head->thread, seen.kind});
    if (thread)
        wakes_take_wait(model, thread, &seen);
    if (thread && !is_sleep)
        threads_forget_wakes(model, thread);
    return true;
}

static bool take_apart(const void *data, size_t bytes, struct record_view *record)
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
    if (head->kind == RECORD_GHC_UNREAD && head->text_bytes != sizeof(struct unread_text))
        return false;
    if (head->kind == RECORD_JOB && head->text_bytes != sizeof(struct job_hit))
        return false;
    if (head->kind == RECORD_HTTP_BEGIN || head->kind == RECORD_HTTP_END)
        return true;
    if (head->kind == RECORD_FORK)
        return head->value_count >= FORK_VALUES &&
               record->values[FORK_CHILD_KIND] < THREAD_KIND_COUNT;
    if (head->kind == RECORD_PROGRESS)
        return head->value_count >= PROGRESS_VALUES;
    if (head->kind == RECORD_WAIT || head->kind == RECORD_SLEEP)
        return head->value_count >= WAITED_VALUES;
    if (head->kind == RECORD_GHC_SAMPLE)
        return head->value_count >= SAMPLE_VALUES;
    if (head->kind == RECORD_GC_PAUSE)
        return head->value_count >= PAUSE_VALUES;
    if (head->kind == RECORD_DELAY)
        return head->value_count * sizeof(uint64_t) == sizeof(struct delay_clock);
    if (head->kind == RECORD_THROTTLE)
        return head->value_count == 2 && record->values[0] < record->values[1];
    if (head->kind <= RECORD_GHC_MARKER || head->kind == RECORD_CALL || head->kind == RECORD_JOB ||
        head->kind == RECORD_GHC_UNREAD)
        return head->value_count >= METERS_OF_OS_THREAD;
    return head->kind < RECORD_THREAD_END || head->kind >= RECORD_FOR_OBSERVERS ||
           head->value_count >= USAGE_MAX;
}

static void take_pause(struct model *model, const struct record_view *record)
{
    enum pause_kind kind = record->values[PAUSE_IS_MAJOR] ? PAUSE_MAJOR : PAUSE_MINOR;

    for (struct tally *tally = model->tallies; tally; tally = tally->next)
        stat_add_each(&tally->pauses[kind], &record->values[PAUSE_LENGTH_NS], 1);
}

bool model_record(struct model *model, const void *data, size_t bytes)
{
    static const enum marker_role roles[] = {
        [RECORD_START] = MARKER_START, [RECORD_END] = MARKER_END, [RECORD_POINT] = MARKER_POINT};
    struct marker marker;
    struct record_view record;
    enum record_kind kind;

    /* Records lie one after another, and another CPU wrote them. */
    for (size_t line = 0; line < 3; line++)
        __builtin_prefetch((const void *)((uintptr_t)data + READ_AHEAD_BYTES + 64 * line));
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
        take_ghc_marker(model, &record);
        return true;
    case RECORD_GHC_UNREAD:
        take_unread(model, &record);
        return true;
    case RECORD_CALL:
        take_call(model, &record);
        return true;
    case RECORD_LABEL:
        threads_set_label(model,
                          threads_get(model, (struct thread_key){record.head->thread, THREAD_OS}),
                          record.text, record.text_bytes, false);
        return true;
    case RECORD_THREAD_NAME:
        take_name(model, &record);
        return true;
    case RECORD_GHC_LABEL:
        /* Any thread may label another, even one that has ended. */
        threads_set_label(
            model,
            threads_get_live(model, (struct thread_key){record.head->thread, THREAD_HASKELL}),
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
    case RECORD_HTTP_BEGIN:
    case RECORD_HTTP_END:
        return take_request(model, &record);
    case RECORD_FORK:
        forks_take_fork(model, record.head->thread, record.values);
        return true;
    case RECORD_PROGRESS:
        wakes_take_progress(model, record.head->thread, record.values);
        return true;
    case RECORD_WAIT:
    case RECORD_SLEEP:
        return take_wait(model, &record);
    case RECORD_GHC_SAMPLE:
        estimates_take_sample(model, record.head->thread, record.values);
        return true;
    case RECORD_DELAY:
        if (model->progress)
            progress_take_clock(model->progress, record.head->thread,
                                (const struct delay_clock *)record.values);
        return true;
    case RECORD_THROTTLE:
        throttles_add(&model->throttles, record.values[0], record.values[1]);
        return true;
    case RECORD_JOB:
        return take_job(model, &record);
    case RECORD_GC_PAUSE:
        take_pause(model, &record);
        __attribute__((fallthrough));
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
