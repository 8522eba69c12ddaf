#include "api/backlog.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include <utlist.h>

#include "lib/clock.h"

/* While a call waits for room, a reply that has lain unread for so long is dropped. */
#define PATIENCE_NS (2 * NS_PER_S)
#define REVIEW_NS (20 * NS_PER_MS)
/* After a large reply, rings and other calls have the loop for this part of the time it took. */
#define REST_DIVISOR 4

static bool is_full(const struct backlog *backlog)
{
    return backlog->unread_bytes >= BACKLOG_BYTES_MAX;
}

static void review_at(struct backlog *backlog, uint64_t due_ns)
{
    sd_event_source_set_time(backlog->timer, due_ns / 1000 + 1);
    sd_event_source_set_enabled(backlog->timer, SD_EVENT_ONESHOT);
}

void backlog_forget(struct backlog *backlog, struct backlog_entry *entry)
{
    if (entry->waiting)
        DL_DELETE(backlog->waiting, entry);
    else if (entry->reply_bytes)
        DL_DELETE(backlog->unread, entry);
    backlog->unread_bytes -= entry->reply_bytes;
    entry->reply_bytes = 0;
    entry->waiting = false;
}

static void drop(struct backlog *backlog, struct backlog_entry *entry)
{
    backlog_forget(backlog, entry);
    backlog->drop(entry);
}

/* Drops the reply that has lain unread the longest, if that is since before `heard_ns`. */
static bool drop_stalest(struct backlog *backlog, uint64_t heard_ns, bool spare_root)
{
    struct backlog_entry *entry, *stalest = NULL;

    DL_FOREACH(backlog->unread, entry) {
        if (entry->heard_ns < (stalest ? stalest->heard_ns : heard_ns) &&
            !(spare_root && entry->root))
            stalest = entry;
    }
    if (stalest)
        drop(backlog, stalest);
    return stalest;
}

static bool has_read_all(const struct backlog_entry *entry)
{
    int queued = 0;

    return ioctl(entry->fd, SIOCOUTQ, &queued) < 0 || !queued;
}

static bool has_hung_up(const struct backlog_entry *entry)
{
    return send(entry->fd, "", 0, MSG_NOSIGNAL) < 0 && errno == EPIPE;
}

/* The oldest call whose peer reads, with root's first. Drops those that are past hope. */
static struct backlog_entry *choose(struct backlog *backlog, uint64_t now_ns)
{
    struct backlog_entry *entry, *next, *chosen = NULL;

    DL_FOREACH_SAFE(backlog->waiting, entry, next) {
        bool reads = has_read_all(entry);

        if (reads ? has_hung_up(entry) : now_ns - entry->heard_ns > STALL_S * NS_PER_S) {
            drop(backlog, entry);
        } else if (reads) {
            entry->heard_ns = now_ns;
            if (!chosen || (entry->root && !chosen->root))
                chosen = entry;
        }
    }
    return chosen;
}

/*
 * JSON may begin with blanks, and a peer that leaves one unread would leave its report unread too.
 * So no report is made for such peers, and one that reads never waits behind them.
 */
static void sound_out(struct backlog *backlog, uint64_t now_ns)
{
    const struct backlog_entry *entry;

    DL_FOREACH(backlog->waiting, entry) {
        if (entry->heard_ns == now_ns)
            send(entry->fd, " ", 1, MSG_NOSIGNAL);
    }
}

static int on_review(sd_event_source *source, uint64_t due_us, void *context)
{
    struct backlog *backlog = context;
    uint64_t now_ns = clock_now_ns();
    struct backlog_entry *chosen = choose(backlog, now_ns);

    (void)source, (void)due_us;
    while (chosen && is_full(backlog) && drop_stalest(backlog, now_ns - PATIENCE_NS, !chosen->root))
        continue;
    if (chosen && !is_full(backlog)) {
        backlog_forget(backlog, chosen);
        chosen->has_turn = true;
        backlog->resume(chosen);
        if (backlog->waiting)
            review_at(backlog, backlog->rest_until_ns);
    } else if (backlog->waiting) {
        sound_out(backlog, now_ns);
        review_at(backlog, now_ns + REVIEW_NS);
    }
    return 0;
}

bool backlog_admit(struct backlog *backlog, struct backlog_entry *entry)
{
    uint64_t now_ns = clock_now_ns();

    if (!is_full(backlog) &&
        (entry->has_turn || (!backlog->waiting && now_ns >= backlog->rest_until_ns))) {
        entry->admitted_ns = now_ns;
        return true;
    }
    if (entry->has_turn)
        DL_PREPEND(backlog->waiting, entry);
    else
        DL_APPEND(backlog->waiting, entry);
    entry->waiting = true;
    entry->heard_ns = now_ns;
    review_at(backlog, backlog->rest_until_ns);
    return false;
}

void backlog_answered(struct backlog *backlog, struct backlog_entry *entry, size_t reply_bytes)
{
    uint64_t now_ns = clock_now_ns();

    if (entry->admitted_ns)
        backlog->rest_until_ns =
            now_ns + MIN((now_ns - entry->admitted_ns) / REST_DIVISOR, REVIEW_NS);
    /* A call that was resumed is answered after the review, which knew nothing of this rest. */
    if (entry->admitted_ns && backlog->waiting)
        review_at(backlog, backlog->rest_until_ns);
    entry->admitted_ns = 0;
    entry->has_turn = false;
    if (!reply_bytes)
        return;
    /* Replies that take no turn, or are made on another thread, are bounded only by this. */
    while (backlog->unread && backlog->unread->next &&
           backlog->unread_bytes > 2 * BACKLOG_BYTES_MAX &&
           drop_stalest(backlog, UINT64_MAX, !entry->root))
        continue;
    entry->reply_bytes = reply_bytes;
    entry->heard_ns = now_ns;
    backlog->unread_bytes += reply_bytes;
    DL_APPEND(backlog->unread, entry);
}

/* Another user could keep root waiting by reading slowly, so theirs does not count. */
void backlog_progress(struct backlog_entry *entry)
{
    if (entry->root)
        entry->heard_ns = clock_now_ns();
}

int backlog_start(struct backlog *backlog, sd_event *loop)
{
    return sd_event_add_time(loop, &backlog->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_review,
                             backlog);
}

void backlog_stop(struct backlog *backlog)
{
    backlog->timer = sd_event_source_disable_unref(backlog->timer);
}
