#include "model/tally.h"

#include "lib/memory.h"

#define RECENT_PER_ROW 8 /* at least, so that few rows share a place */

struct tally *tally_new(void)
{
    return memory_zeroed(1, sizeof(struct tally));
}

static void row_free(struct row *row)
{
    figures_clear(&row->figures);
    for (size_t i = 0; row->others && i < row->others->count; i++)
        free(row->others->threads[i].label);
    free(row->others);
    free(row);
}

static void thread_free(struct tally_thread *thread)
{
    free(thread->label);
    free(thread);
}

void tally_free(struct tally *tally)
{
    HASH_RELEASE(tally->rows, row_free);
    HASH_RELEASE(tally->threads, thread_free);
    for (unsigned kind = 0; kind < THREAD_KIND_COUNT; kind++)
        HASH_RELEASE(tally->folded[kind], thread_free);
    HASH_RELEASE(tally->tags, free);
    slow_clear(&tally->slow);
    for (enum pause_kind kind = 0; kind < PAUSE_KINDS; kind++)
        stat_clear(&tally->pauses[kind]);
    free(tally->recent);
    free(tally);
}

static void set_label(char **label, const char *text)
{
    if (*label && text && strcmp(*label, text) == 0)
        return;
    free(*label);
    *label = text ? memory_copy_text(text) : NULL;
}

static struct tally_thread *folded_thread(struct tally *tally, uint64_t kind, const char *label)
{
    struct tally_thread *folded;

    if (!label)
        label = "";
    HASH_FIND_STR(tally->folded[kind], label, folded);
    if (!folded && !tally->unlimited && HASH_COUNT(tally->folded[kind]) >= TALLY_LABELS_MAX) {
        label = TALLY_LABEL_OVERFLOW;
        HASH_FIND_STR(tally->folded[kind], label, folded);
    }
    if (!folded) {
        folded = memory_zeroed(1, sizeof(*folded));
        folded->key.kind = kind;
        folded->folded = true;
        folded->label = memory_copy_text(label);
        HASH_ADD_KEYPTR(hh, tally->folded[kind], folded->label, strlen(label), folded);
    }
    return folded;
}

static struct tally_thread *find_thread(struct tally *tally, const struct thread *thread)
{
    struct tally_thread *found;

    HASH_FIND(hh, tally->threads, &thread->serial, sizeof(thread->serial), found);
    return found;
}

static struct tally_thread *thread_entry(struct tally *tally, const struct thread *thread)
{
    struct tally_thread *entry = find_thread(tally, thread);

    if (entry)
        return entry;
    if (!thread->serial || HASH_COUNT(tally->threads) >= TALLY_THREADS_MAX)
        return folded_thread(tally, thread->key.kind, thread->label);
    entry = memory_zeroed(1, sizeof(*entry));
    entry->serial = thread->serial;
    entry->key = thread->key;
    set_label(&entry->label, thread->label);
    HASH_ADD(hh, tally->threads, serial, sizeof(entry->serial), entry);
    return entry;
}

static struct row *find_row(struct tally *tally, const struct tally_thread *thread,
                            const struct tag *tag)
{
    struct row_key key = {thread, tag};
    struct row *row;

    HASH_FIND(hh, tally->rows, &key, sizeof(key), row);
    return row;
}

/* The last resort is one row per tag, which the limit on tags bounds. */
static struct row *row_entry(struct tally *tally, struct tally_thread *thread,
                             const struct tag *tag)
{
    struct row *row = find_row(tally, thread, tag);

    if (!row && !thread->folded &&
        (thread->crowded || tally->single_rows >= TALLY_ROWS_MAX ||
         tally->bytes[false] >= TALLY_BYTES_MAX)) {
        thread->crowded = true;
        thread = folded_thread(tally, thread->key.kind, thread->label);
        row = find_row(tally, thread, tag);
    }
    if (!row && thread->folded && !tally->unlimited &&
        (HASH_COUNT(tally->rows) - tally->single_rows >= TALLY_ROWS_MAX ||
         tally->bytes[true] >= TALLY_BYTES_MAX)) {
        thread = folded_thread(tally, thread->key.kind, TALLY_LABEL_OVERFLOW);
        row = find_row(tally, thread, tag);
    }
    if (!row) {
        row = memory_zeroed(1, sizeof(*row));
        row->key = (struct row_key){thread, tag};
        row->slow = tally->unlimited ? NULL : slow_tag(&tally->slow, tag);
        LL_PREPEND(thread->rows, row);
        HASH_ADD(hh, tally->rows, key, sizeof(row->key), row);
        tally->single_rows += !thread->folded;
        tally->bytes[thread->folded] += sizeof(*row);
    }
    return row;
}

static void usage_add(struct thread_usage *into, const struct thread_usage *gain)
{
    into->slices += gain->slices;
    into->cpu_ns += gain->cpu_ns;
    into->alloc_bytes += gain->alloc_bytes;
}

void tally_add_usage(struct tally *tally, const struct thread *thread,
                     const struct thread_usage *gain)
{
    if (!tally->by_tag)
        usage_add(&thread_entry(tally, thread)->usage, gain);
}

struct tag_counts *tally_tag_counts(struct tally *tally, const struct tag *tag)
{
    struct tag_counts *counts;

    HASH_FIND_PTR(tally->tags, &tag, counts);
    if (!counts) {
        counts = memory_zeroed(1, sizeof(*counts));
        counts->tag = tag;
        HASH_ADD_PTR(tally->tags, tag, counts);
    }
    return counts;
}

void tally_relabel(struct tally *tally, const struct thread *thread)
{
    struct tally_thread *entry = find_thread(tally, thread);

    if (entry)
        set_label(&entry->label, thread->label);
}

struct others *row_others(struct row *row)
{
    if (!row->others)
        row->others = memory_zeroed(1, sizeof(*row->others));
    return row->others;
}

void other_relabel(struct other_thread *other, const char *label)
{
    if (label)
        set_label(&other->label, label);
}

struct other_thread *others_add(struct others *others, const struct other_thread *other)
{
    struct other_thread *entry = others->threads, *end = entry + others->count;

    while (entry < end && (entry->key.id != other->key.id || entry->key.kind != other->key.kind))
        entry++;
    if (entry == others->threads + ROW_OTHERS_MAX) {
        others->rest.cpu_ns += other->cpu_ns;
        others->rest.alloc_bytes += other->alloc_bytes;
        return NULL;
    }
    others->count += entry == end;
    entry->key = other->key;
    other_relabel(entry, other->label);
    entry->cpu_ns += other->cpu_ns;
    entry->alloc_bytes += other->alloc_bytes;
    return entry;
}

static void row_merge(struct row *into, const struct row *from)
{
    figures_merge(&into->figures, NULL, &from->figures, NULL);
    if (from->others) {
        struct others *others = row_others(into);

        for (size_t i = 0; i < from->others->count; i++)
            others_add(others, &from->others->threads[i]);
        others->rest.cpu_ns += from->others->rest.cpu_ns;
        others->rest.alloc_bytes += from->others->rest.alloc_bytes;
        others->incomplete |= from->others->incomplete;
    }
}

static size_t row_bytes(const struct row *row)
{
    return sizeof(*row) + figures_bytes(&row->figures);
}

static struct row **recent_place(const struct tally *tally, uint64_t serial, const struct tag *tag)
{
    return &tally->recent[hash_mix(serial, tag->identity) & (tally->recent_count - 1)];
}

/* Moves a single thread's row into that of its label, and returns that. */
static struct row *fold_row(struct tally *tally, struct tally_thread *entry, struct row *row)
{
    struct row *into =
        row_entry(tally, folded_thread(tally, entry->key.kind, entry->label), row->key.tag);

    tally->bytes[true] -= row_bytes(into);
    row_merge(into, row);
    tally->bytes[true] += row_bytes(into);
    tally->bytes[false] -= row_bytes(row);
    tally->single_rows--;
    if (tally->recent)
        *recent_place(tally, entry->serial, row->key.tag) = NULL;
    LL_DELETE(entry->rows, row);
    HASH_DELETE(hh, tally->rows, row);
    row_free(row);
    return into;
}

static struct row *row_for_window(struct tally *tally, const struct thread *thread,
                                  const struct tag *tag)
{
    bool crowded = tally->bytes[false] >= TALLY_BYTES_MAX;
    struct tally_thread *entry;
    struct row **recent, *row;

    if (tally->recent_count <= RECENT_PER_ROW * tally->single_rows) {
        tally->recent_count = 2 * tally->recent_count ?: RECENT_PER_ROW;
        free(tally->recent);
        tally->recent = memory_zeroed(tally->recent_count, sizeof(struct row *));
    }
    recent = recent_place(tally, thread->serial, tag);
    row = *recent;
    if (row && row->key.tag == tag && row->key.thread->serial == thread->serial && !crowded)
        return row;

    entry = thread_entry(tally, thread);
    row = row_entry(tally, entry, tag);
    if (row->key.thread->folded)
        return row;
    if (crowded) {
        entry->crowded = true;
        return fold_row(tally, entry, row);
    }
    *recent = row;
    return row;
}

__attribute__((noinline)) static void add_reduced(uint64_t *sums,
                                                  const struct measurement *measured)
{
    sums[TAG_REDUCED]++;
    for (unsigned i = 0; i < DETAIL_CLASSES; i++)
        sums[TAG_WITHOUT_CLASS + i] += measured->missing >> i & 1;
    if (measured->cpu_estimated) {
        sums[TAG_CPU_ESTIMATES]++;
        sums[TAG_CPU_ESTIMATED_NS] += measured->values[METRIC_CPU];
    }
    if (measured->forks_estimated) {
        sums[TAG_WITH_FORKS_ESTIMATES]++;
        sums[TAG_WITH_FORKS_ESTIMATED_NS] += measured->values[METRIC_CPU_WITH_FORKS];
    }
}

/* Returns by how much the figures have grown. */
static size_t add_measurement(struct figures *figures, const struct measurement *measured)
{
    size_t slot_count = METRIC_COUNTERS + measured->counter_count;
    size_t grown = figures->slot_count < slot_count ? figures_reserve(figures, slot_count) : 0;
    struct metric_set present = measured->present;
    uint64_t *sums = figures->sums;

    /* Most rows never have forks, and are spared two histograms. */
    if ((figures->mirrored || !sums[TAG_WINDOWS]) && metric_set_has(&present, METRIC_FORKS) &&
        !measured->values[METRIC_FORKS] && !(measured->missing & DETAIL_SLICES)) {
        figures->mirrored = true;
        metric_set_remove(&present, METRIC_CPU_WITH_FORKS);
        metric_set_remove(&present, METRIC_ALLOC_WITH_FORKS);
    } else {
        grown += figures_unmirror(figures);
    }
    for (size_t word = 0; word < METRIC_SET_WORDS && 64 * word < slot_count; word++)
        grown += stat_add_each(figures->stats + 64 * word, measured->values + 64 * word,
                               present.words[word]);
    for (unsigned i = 0; i < measured->counter_count; i++) {
        if (measured->uncounted_ns[i])
            grown += figures_add_uncounted(figures, METRIC_COUNTERS + i, measured->uncounted_ns[i]);
    }
    sums[TAG_WINDOWS]++;
    sums[TAG_SELF_WALL_NS] += measured->self_wall_ns;
    sums[TAG_SELF_CPU_NS] += measured->self_cpu_ns;
    sums[TAG_USER_TICKED_NS] += measured->user_ticked_ns;
    sums[TAG_SYSTEM_TICKED_NS] += measured->system_ticked_ns;
    sums[TAG_SHARED] += measured->shared;
    if (measured->status)
        grown += statuses_add(&figures->statuses, measured->status, 1);
    if (measured->missing)
        add_reduced(sums, measured);
    if (measured->clamped_ns) {
        sums[TAG_CLAMPED]++;
        sums[TAG_CLAMPED_NS] += measured->clamped_ns;
    }
    return grown;
}

struct row *tally_add_window(struct tally *tally, const struct thread *thread,
                             const struct tag *tag, const struct measurement *measured)
{
    static const struct thread all = {.serial = UINT64_MAX};
    struct row *row = row_for_window(tally, tally->by_tag ? &all : thread, tag);

    tally->bytes[row->key.thread->folded] += add_measurement(&row->figures, measured);
    tally->forks_unknown += measured->forks_unknown;
    tally->shared_requests += measured->shared;
    tally->cpu_in_windows_ns += measured->new_cpu_ns;
    tally->alloc_in_windows_bytes += measured->new_alloc_bytes;
    return row;
}

struct tally *tally_grouped(const struct tally *tally, bool by_label)
{
    struct tally *grouped = tally_new();

    grouped->unlimited = true;
    for (const struct row *row = tally->rows; row; row = row->hh.next) {
        struct tally_thread *group =
            folded_thread(grouped, THREAD_OS, by_label ? row->key.thread->label : NULL);

        row_merge(row_entry(grouped, group, row->key.tag), row);
    }
    return grouped;
}

void tally_end_thread(struct tally *tally, const struct thread *thread)
{
    struct tally_thread *entry = find_thread(tally, thread), *folded;
    struct row *row, *next;

    if (!entry)
        return;
    if (tally->ended[entry->rows != NULL] < TALLY_ENDED_MAX) {
        tally->ended[entry->rows != NULL]++;
        return;
    }
    folded = folded_thread(tally, entry->key.kind, entry->label);
    usage_add(&folded->usage, &entry->usage);
    LL_FOREACH_SAFE(entry->rows, row, next)
        fold_row(tally, entry, row);
    HASH_DELETE(hh, tally->threads, entry);
    thread_free(entry);
}
