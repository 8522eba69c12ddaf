#include "model/model.h"

#include "model/calls.h"
#include "model/pairing.h"
#include "support/memory.h"

/* A record, taken apart. */
struct parts {
    const struct record *head;
    const uint64_t *values;
    const char *text;
    size_t text_bytes; /* without the NUL */
};

struct model *model_new(const struct config *config)
{
    struct model *model = memory_zeroed(1, sizeof(*model));

    model->config = config;
    return model;
}

static void thread_free(struct thread *thread)
{
    free(thread->label);
    free(thread);
}

void model_free(struct model *model)
{
    while (model->tallies)
        model_remove_tally(model, model->tallies);
    pairing_clear(model);
    calls_clear(model);
    HASH_RELEASE(model->threads, thread_free);
    for (size_t i = 0; i < MODEL_RECENTLY_ENDED; i++)
        free(model->recently_ended[i].label);
    tag_table_clear(&model->window_tags);
    tag_table_clear(&model->point_tags);
    activity_free(model->activity);
    free(model);
}

struct tally *model_add_tally(struct model *model)
{
    struct tally *tally = tally_new();

    DL_APPEND(model->tallies, tally);
    return tally;
}

void model_remove_tally(struct model *model, struct tally *tally)
{
    DL_DELETE(model->tallies, tally);
    tally_free(tally);
}

void model_expect_losses(struct model *model, bool losing)
{
    model->loss_era += losing || model->losing;
    model->losing = losing;
}

static struct thread *find_thread(struct model *model, struct thread_key key)
{
    struct thread *thread = model->last_thread;

    if (!thread || thread->key.id != key.id || thread->key.kind != key.kind)
        HASH_FIND(hh, model->threads, &key, sizeof(key), thread);
    return model->last_thread = thread;
}

static struct thread *get_thread(struct model *model, struct thread_key key)
{
    struct thread *thread = find_thread(model, key);

    if (!thread && HASH_COUNT(model->threads) < MODEL_THREADS_MAX) {
        thread = memory_zeroed(1, sizeof(*thread));
        thread->key = key;
        thread->serial = ++model->last_serial;
        HASH_ADD(hh, model->threads, key, sizeof(key), thread);
    }
    return thread;
}

static const struct ended_thread *find_ended(const struct model *model, struct thread_key key)
{
    for (uint64_t age = 1; age <= MODEL_RECENTLY_ENDED && age <= model->ended_count; age++) {
        const struct ended_thread *ended =
            &model->recently_ended[(model->ended_count - age) % MODEL_RECENTLY_ENDED];

        if (ended->key.id == key.id && ended->key.kind == key.kind)
            return ended;
    }
    return NULL;
}

/* For news that can be older than a thread's end, and must not revive it. */
static struct thread *get_live_thread(struct model *model, struct thread_key key)
{
    struct thread *thread = find_thread(model, key);

    return thread || find_ended(model, key) ? thread : get_thread(model, key);
}

char *model_label_of(struct model *model, struct thread_key key)
{
    const struct thread *thread = find_thread(model, key);
    const struct ended_thread *ended = thread ? NULL : find_ended(model, key);

    return thread ? thread->label : ended ? ended->label : NULL;
}

void model_open_windows(struct model *model, struct thread_key key,
                        void (*visit)(void *context, const struct window_view *window),
                        void *context)
{
    const struct thread *thread = find_thread(model, key);

    if (thread)
        pairing_visit(thread, visit, context);
}

static void end_thread(struct model *model, struct thread *thread)
{
    struct ended_thread *ended =
        &model->recently_ended[model->ended_count++ % MODEL_RECENTLY_ENDED];
    struct tally *tally;

    pairing_end_thread(model, thread);
    calls_forget(model, thread);
    DL_FOREACH(model->tallies, tally)
        tally_end_thread(tally, thread);
    free(ended->label);
    *ended = (struct ended_thread){thread->key, thread->label};
    thread->label = NULL;
    model->last_thread = NULL;
    HASH_DELETE(hh, model->threads, thread);
    thread_free(thread);
}

void model_thread_ended(struct model *model, struct thread_key key)
{
    struct thread *thread = find_thread(model, key);

    if (thread)
        end_thread(model, thread);
}

static void set_label(struct model *model, struct thread *thread, const char *text, size_t bytes,
                      bool weak)
{
    struct tally *tally;

    if (!thread || (weak && thread->label && !thread->label_is_name))
        return;
    free(thread->label);
    thread->label = bytes ? tag_shown(text, bytes) : NULL;
    thread->label_is_name = weak;
    DL_FOREACH(model->tallies, tally)
        tally_relabel(tally, thread);
}

void model_thread_label(struct model *model, struct thread_key key, const char *label, bool weak)
{
    set_label(model, get_live_thread(model, key), label, strlen(label), weak);
}

static void set_usage(struct model *model, struct thread *thread, const struct thread_usage *usage)
{
    struct thread_usage gain = {metric_gain(thread->usage.slices, usage->slices),
                                metric_gain(thread->usage.cpu_ns, usage->cpu_ns),
                                metric_gain(thread->usage.alloc_bytes, usage->alloc_bytes)};
    struct tally *tally;

    if (!gain.slices && !gain.cpu_ns && !gain.alloc_bytes)
        return;
    thread->usage.slices += gain.slices;
    thread->usage.cpu_ns += gain.cpu_ns;
    thread->usage.alloc_bytes += gain.alloc_bytes;
    DL_FOREACH(model->tallies, tally)
        tally_add_usage(tally, thread, &gain);
}

void model_thread_usage(struct model *model, struct thread_key key,
                        const struct thread_usage *usage, bool baseline)
{
    struct thread *thread = get_live_thread(model, key);

    if (thread && baseline)
        thread->usage = *usage;
    else if (thread)
        set_usage(model, thread, usage);
}

/* What is reported of these ids from now on is news. */
static void forget_ended_haskell_threads(struct model *model)
{
    for (size_t i = 0; i < MODEL_RECENTLY_ENDED; i++) {
        if (model->recently_ended[i].key.kind == THREAD_HASKELL)
            model->recently_ended[i].key.kind = THREAD_KIND_COUNT;
    }
}

void model_pause(struct model *model)
{
    struct thread *thread, *next;

    pairing_cut(model);
    HASH_ITER(hh, model->threads, thread, next) {
        calls_forget(model, thread);
        if (thread->key.kind != THREAD_HASKELL)
            continue;
        if (!thread->usage.slices && HASH_COUNT(model->threads) > MODEL_IDLE_KEPT)
            end_thread(model, thread);
        else
            thread->usage = (struct thread_usage){0};
    }
    forget_ended_haskell_threads(model);
}

void model_end_program(struct model *model)
{
    struct thread *thread, *next;

    pairing_clear(model);
    HASH_ITER(hh, model->threads, thread, next) {
        calls_forget(model, thread);
        if (thread->key.kind == THREAD_HASKELL)
            end_thread(model, thread);
        else
            thread->label_is_name = true;
    }
    /* The next program numbers its Haskell threads afresh. */
    forget_ended_haskell_threads(model);
}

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
    struct thread *thread = get_thread(model, (struct thread_key){record->head->thread, kind});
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
    struct thread *thread = get_thread(model, (struct thread_key){record->head->thread, kind});
    const uint64_t *usage = record->values;

    if (!thread)
        return;
    if (record->text_bytes)
        set_label(model, thread, record->text, record->text_bytes, true);
    set_usage(model, thread,
              &(struct thread_usage){usage[USAGE_SLICES], usage[USAGE_CPU], usage[USAGE_ALLOC]});
    end_thread(model, thread);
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
        set_label(model, get_thread(model, (struct thread_key){record.head->thread, THREAD_OS}),
                  record.text, record.text_bytes, kind == RECORD_THREAD_NAME);
        return true;
    case RECORD_GHC_LABEL:
        /* Any thread may label another, even one that has ended. */
        set_label(model,
                  get_live_thread(model, (struct thread_key){record.head->thread, THREAD_HASKELL}),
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
