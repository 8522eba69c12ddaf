/* The figures of one process over one span of time: rows by thread and tag, in bounded memory. */
#pragma once

#include "model/figures.h"
#include "model/health.h"
#include "model/measure.h"
#include "model/slow.h"
#include "model/tags.h"
#include "model/thread.h"

/* Past these limits, threads fold into one entry per label. Totals stay exact. */
#define TALLY_ROWS_MAX 8192        /* of single threads, and as many again of folded ones */
#define TALLY_BYTES_MAX (32 << 20) /* of rows and histograms; likewise */
#define TALLY_THREADS_MAX 8192     /* single threads, live or ended */
#define TALLY_ENDED_MAX 1024       /* ended threads with windows, and as many again without */
#define TALLY_LABELS_MAX 1024
#define TALLY_LABEL_OVERFLOW "(other threads)"
#define ROW_OTHERS_MAX 32

struct other_thread {
    struct thread_key key;
    char *label;
    uint64_t cpu_ns;
    uint64_t alloc_bytes;
    uint64_t labelled_at; /* lets a caller look the label up once per window */
};

/* The other threads that ran during a row's windows. */
struct others {
    struct other_thread threads[ROW_OTHERS_MAX];
    size_t count;
    struct other_thread rest;
    bool incomplete;
};

struct tally_thread;

struct row {
    struct row_key {
        const struct tally_thread *thread;
        const struct tag *tag;
    } key;
    struct slow_tag *slow; /* shared by the rows of a tag */
    struct figures figures;
    struct others *others;
    struct row *next; /* of the same thread */
    UT_hash_handle hh;
};

struct tally_thread {
    uint64_t serial;
    struct thread_key key;
    char *label;
    bool crowded; /* a row of its has been folded, so it gets no new ones */
    bool folded;  /* stands for many threads, and has no id */
    struct thread_usage usage;
    struct row *rows;
    UT_hash_handle hh;
};

/* What happened to a tag's markers, other than making windows. */
struct tag_counts {
    const struct tag *tag;
    uint64_t sums[TAG_MARKER_SUMS];
    UT_hash_handle hh;
};

_Static_assert(TAG_UNCLOSED + FATE_COUNT == TAG_LATE_ENDS, "each fate has a sum");

struct tally {
    struct row **recent; /* of single threads; spares most windows the two look-ups */
    size_t recent_count; /* a power of two */
    struct row *rows;
    struct tally_thread *threads;
    struct tally_thread *folded[THREAD_KIND_COUNT]; /* by label; the empty one stands for none */
    struct tag_counts *tags;
    struct slow_store slow;
    struct stat_summary pauses[PAUSE_KINDS];
    size_t single_rows;
    size_t bytes[2]; /* in the rows of single threads, and of folded ones */
    size_t ended[2]; /* without and with windows */
    uint64_t markers;
    uint64_t unread_markers; /* lost, since their text was not to be had */
    uint64_t forks_unknown;  /* windows */
    uint64_t shared_requests;
    uint64_t cpu_in_windows_ns;
    uint64_t alloc_in_windows_bytes;
    bool by_tag;    /* its owner may set it while it is empty: all threads count as one */
    bool unlimited; /* a copy, which its original's limits bound */
    struct tally *prev, *next;
};

/* Tags must outlive the tally. Threads need not. */
struct tally *tally_new(void);
void tally_free(struct tally *tally);

/* The row lives until the next call that changes the tally. */
struct row *tally_add_window(struct tally *tally, const struct thread *thread,
                             const struct tag *tag, const struct measurement *measured);
void tally_add_usage(struct tally *tally, const struct thread *thread,
                     const struct thread_usage *gain);
struct tag_counts *tally_tag_counts(struct tally *tally, const struct tag *tag);
void tally_relabel(struct tally *tally, const struct thread *thread);
void tally_end_thread(struct tally *tally, const struct thread *thread);

/* A new tally that has only the rows, merged by tag, or by label and tag. */
struct tally *tally_grouped(const struct tally *tally, bool by_label);

/* Returns the row's list of other threads, which it makes if need be. */
struct others *row_others(struct row *row);

/* Returns the thread's entry, or null if it went to the rest. */
struct other_thread *others_add(struct others *others, const struct other_thread *other);

/* A null label leaves the old one. */
void other_relabel(struct other_thread *other, const char *label);
