/*
 * Replies that are not yet read, and calls that wait to have a large one made. It bounds the memory
 * of the first, and the share of the event loop that the second take.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <systemd/sd-event.h>

/* No report is made while so much is unread. At twice that, replies of any kind are dropped. */
#define BACKLOG_BYTES_MAX (64UL << 20)
/* A connection is closed if it pauses so long before its first request, within one, or in a reply.
 */
#define STALL_S 30

/* A connection's part. It is in at most one of the lists. */
struct backlog_entry {
    int fd;
    bool root;
    bool waiting;
    bool has_turn;
    size_t reply_bytes;
    uint64_t admitted_ns;
    uint64_t heard_ns; /* when its peer was last seen to read */
    struct backlog_entry *prev, *next;
};

struct backlog {
    /* Neither may free an entry. */
    void (*resume)(struct backlog_entry *entry); /* handles its call anew */
    void (*drop)(struct backlog_entry *entry);   /* gives up its call or its reply, and hangs up */
    sd_event_source *timer;
    struct backlog_entry *unread;
    struct backlog_entry *waiting; /* oldest first */
    size_t unread_bytes;
    uint64_t rest_until_ns;
};

/* Set `resume` and `drop`, and zero the rest, first. */
int backlog_start(struct backlog *backlog, sd_event *loop);
void backlog_stop(struct backlog *backlog);

/* Whether a large reply may be made now. If not, the entry waits to be resumed or dropped. */
bool backlog_admit(struct backlog *backlog, struct backlog_entry *entry);

/* A call was answered, and `reply_bytes` stay in memory until the peer has read more. */
void backlog_answered(struct backlog *backlog, struct backlog_entry *entry, size_t reply_bytes);
void backlog_progress(struct backlog_entry *entry);

/* Its reply or its call is gone. */
void backlog_forget(struct backlog *backlog, struct backlog_entry *entry);
