/* Passes each hit in GHC's runtime to its handler. */
#pragma once

#include "ghc/collector.h"
#include "ghc/markers.h"
#include "ghc/scheduler.h"
#include "stops.h"

static __always_inline int on_ghc_probe(struct registers *registers)
{
    __u64 cookie = bpf_get_attach_cookie(registers);
    __u64 operand = probe_operand(registers, cookie);
    __u32 kind = COOKIE_KIND(cookie);
    bool is_marker = kind == SITE_GHC_EVENT || kind == SITE_GHC_MARKER;
    struct hit hit;

    if (!thread_at_probe(&hit, cookie, is_marker))
        return 0;
    if (kind == SITE_GHC_ALLOCATION) {
        cost_leave(&hit);
        return ALLOCATION_HOOK(COOKIE_SLOT(cookie));
    }
    if (!ghc_enter_era(&hit,
                       kind == SITE_GHC_RUN || kind == SITE_GHC_RETURN || kind == SITE_GHC_WAKE)) {
        cost_leave(&hit);
        return 0;
    }
    stop_end(&hit, hit.thread->cost.until_ns);
    sleep_end_late(&hit);
    /* Any thread may wake another, and start a worker for it, through hs_try_putmvar. */
    if ((hit.process->flags & PROCESS_SLICES) && kind != SITE_GHC_WAKE &&
        kind != SITE_GHC_START_WORKER)
        ghc_owner_note(&hit);
    if (kind != SITE_GHC_GC_START && kind != SITE_GHC_GC_END)
        ghc_pause_mend(&hit);
    if (is_marker)
        on_ghc_marker(&hit, registers,
                      kind == SITE_GHC_EVENT ? RECORD_GHC_EVENT : RECORD_GHC_MARKER, operand);
    else if (kind == SITE_GHC_RUN)
        on_ghc_run(&hit, operand);
    else if (kind == SITE_GHC_RETURN)
        on_ghc_return(&hit, registers, COOKIE_OPERAND(cookie), operand);
    else if (kind == SITE_GHC_WAKE)
        on_ghc_wake(&hit, registers, operand);
    else if (kind == SITE_GHC_GC_REQUEST)
        on_ghc_gc_request(&hit);
    else if (kind == SITE_GHC_GC_START)
        on_ghc_gc_start(&hit);
    else if (kind == SITE_GHC_SYNC_START)
        ghc_sync_begin(&hit, bpf_ktime_get_ns());
    else if (kind == SITE_GHC_LABEL)
        on_ghc_label(&hit, operand, ghc_r2(registers));
    else if (kind == SITE_GHC_SET_COUNTER)
        on_ghc_set_counter(&hit, registers, operand);
    else if (kind == SITE_GHC_FORK)
        on_ghc_fork(&hit, ghc_base(registers), operand);
    else if (kind == SITE_GHC_START_WORKER)
        hit.thread->ghc.starts_worker = true;
    if (kind == SITE_GHC_GC_END || kind == SITE_GHC_SYNC_END)
        on_ghc_gc_end(&hit, kind == SITE_GHC_SYNC_END || ghc_note_major(&hit, registers));
    cost_leave(&hit);
    return hit.process->flags & PROCESS_DELAYED ? COOKIE_SLOT(cookie) : 0;
}
