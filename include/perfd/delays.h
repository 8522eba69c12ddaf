/* What perfd and the BPF programs of a causal profile share. docs/causal.md has the method. */
#pragma once

#include <linux/types.h>

#include <perfd/sites.h>

#define DELAY_TICK_NS 248300 /* not round, or it would keep step with the program's own timers */
#define DELAY_THREADS_MAX 16384
#define DELAY_DEPTH_MAX 16   /* of one thread's open windows */
#define DELAY_TEXT_MAX 256   /* with the NUL; a longer marker is ignored */
#define DELAY_TEXTS_MAX 8192 /* that have a meaning */
#define DELAY_NEW_TEXTS_MAX 256
#define DELAY_TAGS_MAX 256
#define DELAY_ADDRESSES_MAX 65536
#define DELAY_NO_TAG 0 /* the other tags are numbered from 1 */

enum delay_role {
    DELAY_IGNORED,
    DELAY_START,
    DELAY_END,
    DELAY_CALL, /* a site of --func or --usdt */
};

/* BPF knows no spellings: it hands each new text or site to perfd, and looks meanings up by hash.
 */
struct delay_text {
    __u64 numberless_hash; /* without the first number that stands between blanks */
    __u32 site_kind;
    __u32 generation; /* these two name a SITE_CALL, which has no text */
    __u32 site;
    char text[DELAY_TEXT_MAX];
};

/* A site's stand-in for the hash of a text. */
#define DELAY_SITE_KEY(generation, site) ((__u64)(generation) << 32 | (site))

struct delay_meaning {
    __u16 tag;
    __u8 role;
    __u8 sent_twice;
    struct call_site call;
};

/* What tells whether it can be a candidate. */
struct delay_tag {
    __u64 ticks;          /* at which a running thread was inside it */
    __u64 shared_ticks;   /* those of them on a capability that ran several Haskell threads */
    __s64 doubtful_ticks; /* those of them in a reentered window that has not ended */
    __u64 unpaired;       /* ends on a thread that had not opened it, and starts given up on */
    __u64 end_lesson;     /* the value of `end_lessons` when a text that ends it was last learnt */
};

struct delay_address {
    __u64 ticks;
    __u64 serial; /* of the last experiment that chose it */
};

/*
 * The values of RECORD_DELAY, whose `thread` is an OS thread. In an experiment it is sent as that
 * gets a CPU, and whenever the last one no longer tells what the thread has paid.
 */
struct delay_clock {
    __u64 time_ns;
    __u64 serial;
    __u64 paid_ns;
    __u64 percent;        /* of the time from now on that counts as paid too */
    __u64 haskell_thread; /* that it runs, plus one; or 0 */
};

static inline __u64 delay_clock_paid_ns(const struct delay_clock *clock, __u64 later_ns)
{
    return clock->paid_ns + later_ns * clock->percent / 100;
}

/* What a thread had paid as it handed something on. */
struct delay_receipt {
    __u64 serial;
    __u64 paid_ns;
    __u64 time_ns;
    __u32 tid;
};

/* One experiment. perfd writes it before it publishes the serial. */
struct delay_plan {
    __u64 from_ns; /* before this the delays are inserted, but nothing is measured */
    __u64 until_ns;
    __u64 deadline_ns; /* from which nothing is delayed, whatever has become of perfctl */
    __u32 tag;         /* the candidate; DELAY_NO_TAG leaves it to the addresses */
    __u32 percent;
};

/* The progress is not here: perfd counts it, from the windows that it knows. */
struct delay_outcome {
    __u64 delay_ns; /* the most that any thread has paid, and so what each must pay */
    __u64 ended;    /* by perfd, which has measured enough */
    __u64 lost_clocks;
    __u64 ticks;
    __u64 chosen_ticks;
    __u64 indebted_ticks; /* at which a thread with debts had long had no place to pay */
    __u64 forgiven_ns;    /* to sleepers with markers, for want of a CPU on which to pay */
    __u64 outside_wakes;  /* by a timer, a device or another process */
    __u64 throttles;      /* times that a thread left its CPU for want of quota */
};
