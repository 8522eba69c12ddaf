/* Who is inside which window. Delay accrues at once, so that cannot wait for perfd's model. */
#pragma once

#include "delays.h"

#define OWNERS_KEPT 16384
#define CAPABILITIES_KEPT 1024
#define HASKELL_OWNER (1ULL << 63)
#define HASH_PRIME 0x100000001b3ULL

__u64 capabilities_seen;
__u64 end_lessons; /* how many texts perfd has said to end a window */
struct delay_tag tags[DELAY_TAGS_MAX];

enum window_source {
    FROM_MARKER,
    FROM_CALL,
    FROM_PAIR,
};

struct open_window {
    __u64 instance; /* a marker's number plus one, or a place on the stack; or 0 */
    __u32 source;
    __u32 tag;
    /* One of its tag has opened since. Only its end tells recursion from an end that was skipped.
     */
    __u32 reentered;
    __u32 doubtful_ticks;
};

/* The open windows of an OS thread or a Haskell thread, outermost first. */
struct owner {
    __u64 epoch;       /* the process's; in another, markers have gone unseen */
    __u64 end_lessons; /* that it has taken into account */
    __u64 jumped_from; /* the place on the stack of a tail call that is under way, or 0 */
    __u64 depth;
    struct open_window windows[DELAY_DEPTH_MAX];
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, OWNERS_KEPT);
    __type(key, __u64);
    __type(value, struct owner);
} owners SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, DELAY_TEXTS_MAX);
    __type(key, __u64);
    __type(value, struct delay_meaning);
} meanings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, DELAY_NEW_TEXTS_MAX);
    __type(key, __u64);
    __type(value, struct delay_text);
} new_texts SEC(".maps");

struct capability {
    __u64 owner;
    __u64 changed_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, CAPABILITIES_KEPT);
    __type(key, __u64);
    __type(value, struct capability);
} capabilities SEC(".maps");

static const struct owner new_owner;

/* The Haskell thread that the OS thread runs, or else that itself. */
static __always_inline __u64 owner_key(const struct hit *hit)
{
    __u64 running = hit->thread->ghc.running;

    return running ? running | HASKELL_OWNER : hit->thread->tid;
}

/* The place of the innermost such window plus one, or 0. Global, so that it is verified once. */
__noinline int find_window(const struct owner *owner, __u32 tag, __u64 instance, bool any_instance)
{
    for (int i = DELAY_DEPTH_MAX - 1; owner && i >= 0; i--) {
        if (i < owner->depth && owner->windows[i].tag == tag &&
            (any_instance || owner->windows[i].instance == instance))
            return i + 1;
    }
    return 0;
}

/* The place of the one that is least likely to end here. */
__noinline int find_stalest_window(const struct owner *owner)
{
    for (int i = 0; owner && i < DELAY_DEPTH_MAX; i++) {
        if (owner->windows[i].reentered)
            return i;
    }
    return 0;
}

__noinline int remove_window(struct owner *owner, __u32 place)
{
    if (!owner)
        return 0;
    for (__u32 i = 1; i < DELAY_DEPTH_MAX; i++) {
        if (i > place && i < owner->depth)
            owner->windows[i - 1] = owner->windows[i];
    }
    owner->depth--;
    return 0;
}

/* A window that opened before the text of its end was known may have ended unseen. */
__noinline int forget_doubtful_windows(struct owner *owner)
{
    __u64 lessons = READ_ONCE(end_lessons);

    if (!owner)
        return 0;
    for (int i = DELAY_DEPTH_MAX - 1; i >= 0; i--) {
        if (i < owner->depth &&
            tags[owner->windows[i].tag % DELAY_TAGS_MAX].end_lesson > owner->end_lessons)
            remove_window(owner, i);
    }
    owner->end_lessons = lessons;
    return 0;
}

static __noinline struct owner *owner_of(const struct hit *hit, bool add)
{
    __u64 key = owner_key(hit);
    struct owner *owner = bpf_map_lookup_elem(&owners, &key);

    if (!owner && add) {
        bpf_map_update_elem(&owners, &key, &new_owner, BPF_NOEXIST);
        owner = bpf_map_lookup_elem(&owners, &key);
    }
    if (owner && owner->epoch != hit->process->epoch) {
        owner->epoch = hit->process->epoch;
        owner->depth = 0;
    }
    if (owner && owner->end_lessons != READ_ONCE(end_lessons))
        forget_doubtful_windows(owner);
    return owner;
}

static __always_inline void note_candidate(struct delayed_thread *thread, const struct owner *owner)
{
    __u32 tag = plan_of(thread)->tag;

    thread->chosen_tag = owner && find_window(owner, tag, 0, true) ? tag : DELAY_NO_TAG;
}

/* Returns when the thread's capability last went from one Haskell thread to another, or 0. */
static __noinline __u64 note_capability(const struct hit *hit, const struct delayed_thread *thread)
{
    struct capability *capability, first = {.owner = owner_key(hit)};
    __u64 key = thread->capability;

    if (!hit->thread->ghc.running || !key)
        return 0;
    capability = bpf_map_lookup_elem(&capabilities, &key);
    if (!capability) {
        if (bpf_map_update_elem(&capabilities, &key, &first, BPF_NOEXIST) == 0)
            __sync_fetch_and_add(&capabilities_seen, 1);
        return 0;
    }
    if (capability->owner != first.owner)
        *capability = (struct capability){first.owner, thread->since_ns};
    return capability->changed_ns;
}

struct scan {
    const char *text;
    __u64 hash;
    __u64 numberless_hash;
    __u64 before_digits; /* the hash up to them */
    __u64 number;
    __u64 digits; /* in a run that follows a blank */
    __u64 after_blank;
    __u64 numbered;
};

static long scan_byte(__u32 index, struct scan *scan)
{
    __u8 byte = scan->text[index % DELAY_TEXT_MAX];
    bool blank = byte == ' ' || (byte >= '\t' && byte <= '\r');

    if (!scan->numbered) {
        if (byte >= '0' && byte <= '9' && (scan->after_blank || scan->digits)) {
            if (!scan->digits)
                scan->before_digits = scan->hash;
            scan->digits = true;
            scan->number = scan->number * 10 + byte - '0';
        } else if (blank && scan->digits) {
            scan->numbered = true;
            scan->numberless_hash = ~scan->before_digits;
        } else {
            scan->digits = scan->number = 0;
        }
    }
    scan->after_blank = blank;
    scan->hash = (scan->hash ^ byte) * HASH_PRIME;
    scan->numberless_hash = (scan->numberless_hash ^ byte) * HASH_PRIME;
    return 0;
}

/* Null until perfd has said what the text means. `instance` is the number plus one, or 0. */
static __noinline const struct delay_meaning *read_marker(struct delayed_thread *thread, __u32 kind,
                                                          __u64 address, __u64 *instance)
{
    struct delay_text *text = &thread->text;
    long bytes = bpf_probe_read_user_str(text->text, sizeof(text->text), (void *)address);
    struct scan scan = {text->text, .hash = 0xcbf29ce484222325ULL + lesser(kind, SITE_GHC_EVENT)};
    const struct delay_meaning *meaning;
    bool is_twin;

    if (bytes <= 0 || bytes >= DELAY_TEXT_MAX)
        return NULL;
    bpf_loop(bytes - 1, scan_byte, &scan, 0);
    text->numberless_hash = scan.numbered ? scan.numberless_hash : 0;
    text->site_kind = kind;
    meaning = bpf_map_lookup_elem(&meanings, &text->numberless_hash);
    *instance = meaning ? scan.number + 1 : 0;
    if (!meaning)
        meaning = bpf_map_lookup_elem(&meanings, &scan.hash);
    if (!meaning) {
        bpf_map_update_elem(&new_texts, &scan.hash, text, BPF_NOEXIST);
        return NULL;
    }
    is_twin = meaning->sent_twice && thread->last_hash == scan.hash && thread->last_kind != kind;
    thread->last_hash = is_twin ? 0 : scan.hash;
    thread->last_kind = kind;
    return is_twin ? NULL : meaning;
}

static __always_inline void count_unpaired(__u32 tag)
{
    __sync_fetch_and_add(&tags[tag % DELAY_TAGS_MAX].unpaired, 1);
}

static __noinline void open_window(struct owner *owner, const struct open_window *window)
{
    __u32 outer = find_window(owner, window->tag, 0, true);
    __u64 depth;

    if (outer)
        owner->windows[(outer - 1) % DELAY_DEPTH_MAX].reentered = true;
    if (owner->depth >= DELAY_DEPTH_MAX) {
        __u32 place = find_stalest_window(owner);

        count_unpaired(owner->windows[place % DELAY_DEPTH_MAX].tag);
        remove_window(owner, place);
    }
    depth = owner->depth++;
    owner->windows[depth % DELAY_DEPTH_MAX] = *window;
}

/* `place` is as find_window gives it. */
static __noinline void close_window(struct owner *owner, __u32 tag, __u32 place)
{
    __s64 doubtful_ticks;

    if (!place) {
        count_unpaired(tag);
        return;
    }
    doubtful_ticks = owner->windows[(place - 1) % DELAY_DEPTH_MAX].doubtful_ticks;
    remove_window(owner, place - 1);
    if (doubtful_ticks)
        __sync_fetch_and_add(&tags[tag % DELAY_TAGS_MAX].doubtful_ticks, -doubtful_ticks);
}

static __noinline void take_marker(const struct hit *hit, struct delayed_thread *thread, __u32 kind,
                                   __u64 address)
{
    struct open_window window = {.source = FROM_MARKER};
    const struct delay_meaning *meaning = read_marker(thread, kind, address, &window.instance);
    struct owner *owner = meaning && meaning->role != DELAY_IGNORED ? owner_of(hit, true) : NULL;

    if (!owner)
        return;
    window.tag = meaning->tag;
    if (meaning->role == DELAY_START)
        open_window(owner, &window);
    else
        close_window(owner, window.tag, find_window(owner, window.tag, window.instance, false));
}
