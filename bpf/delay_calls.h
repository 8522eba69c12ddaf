/* Who is inside which window of --func and --usdt, by the rules of daemon/model/calls.c. */
#pragma once

#include "delay_windows.h"

/* Added to places on the ordinary stack, so that the one for signals counts as deeper. */
#define ORDINARY_STACK (1ULL << 62)

/* Null until perfd has said what the site means. */
static __always_inline const struct delay_meaning *read_site(struct delayed_thread *thread,
                                                             __u64 cookie)
{
    __u64 key = DELAY_SITE_KEY(COOKIE_GENERATION(cookie), COOKIE_INDEX(cookie));
    const struct delay_meaning *meaning = bpf_map_lookup_elem(&meanings, &key);

    if (meaning)
        return meaning;
    thread->text.site_kind = SITE_CALL;
    thread->text.generation = COOKIE_GENERATION(cookie);
    thread->text.site = COOKIE_INDEX(cookie);
    bpf_map_update_elem(&new_texts, &key, &thread->text, BPF_NOEXIST);
    return NULL;
}

/*
 * Ends the windows of all calls, or else of that pair, that began deeper than `above`. One that
 * did not begin at `ending` was left by an exception or longjmp.
 */
__noinline int unwind_windows(struct owner *owner, __u32 pair_tag, __u64 above, __u64 ending)
{
    for (int i = DELAY_DEPTH_MAX - 1; owner && i >= 0; i--) {
        const struct open_window *window = &owner->windows[i];

        if (i >= owner->depth || window->instance >= above ||
            (pair_tag ? window->source != FROM_PAIR || window->tag != pair_tag
                      : window->source != FROM_CALL))
            continue;
        if (window->instance != ending)
            count_unpaired(window->tag);
        remove_window(owner, i);
    }
    return 0;
}

/* Calls that tail calls have chained share a place. Of a recursion, the outermost is enough. */
static __always_inline void enter_call(struct owner *owner, const struct open_window *window)
{
    unwind_windows(owner, DELAY_NO_TAG, window->instance + (owner->jumped_from != window->instance),
                   0);
    owner->jumped_from = 0;
    if (window->tag && !find_window(owner, window->tag, 0, true))
        open_window(owner, window);
}

static __noinline void take_call(const struct hit *hit, struct delayed_thread *thread, __u64 cookie,
                                 __u64 stack_pointer, __u32 flags)
{
    const struct delay_meaning *meaning = read_site(thread, cookie);
    struct owner *owner = meaning ? owner_of(hit, true) : NULL;
    struct open_window window = {.source = FROM_CALL};
    __u32 role;

    if (!owner)
        return;
    window.tag = meaning->tag;
    window.instance = stack_pointer + meaning->call.depth +
                      (is_on_signal_stack(hit->task, stack_pointer) ? 0 : ORDINARY_STACK);
    if (meaning->call.enters)
        enter_call(owner, &window);
    role = meaning->call.taken >> flags % 32 & 1 ? meaning->call.role : CALL_NONE;
    if (role == CALL_RETURN || role == CALL_LEAVE) {
        unwind_windows(owner, DELAY_NO_TAG, window.instance + 1, window.instance);
    } else if (role == CALL_JUMP || role == CALL_LOOP) {
        owner->jumped_from = window.instance;
    } else if (role == CALL_PAIR_START && window.tag) {
        window.source = FROM_PAIR;
        unwind_windows(owner, window.tag, window.instance + 1, 0);
        open_window(owner, &window);
    } else if (role == CALL_PAIR_END && window.tag) {
        close_window(owner, window.tag, find_window(owner, window.tag, 0, true));
    }
}
