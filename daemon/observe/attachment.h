/*
 * An attach: a span that belongs to no connection, and lasts until a detach or for a while after
 * its process has ended. A session has at most one.
 */
#pragma once

#include "observe/span.h"
#include "session/manager.h"

struct attachments {
    struct session_listener listener;
    sd_event_source *expiry_timer; /* its owner frees it */
};

/* Ends attaches when that is due. Returns 0 or a negative errno. */
int attachments_start(struct attachments *attachments, struct manager *manager);

struct attach_request {
    uid_t owner;
    const char *rule;    /* its name; null for a manual attach */
    const char *service; /* counts only if root or a rule asks */
    double max_overhead_percent;
    const struct trace_options *options; /* for --http and its routes, which add to the attach's */
};

/* Call it only from a waiter. Root takes over an attach from a rule or a user. */
void attachment_begin(struct session *session, const struct attach_request *request);

/* Does nothing unless it is attached. */
void attachment_end(struct session *session);

/* For these three it must be attached. This one starts its figures again, from a waiter. */
void attachment_reset(struct session *session);

/* Keeps the figures. */
void attachment_change_rule(struct session *session, const char *rule, double max_overhead_percent);

/* Counts that much time before the attach as traced and unseen, unless there are other spans. */
void attachment_backdate(struct session *session, uint64_t late_ns);

/* The attached process with that pid, or the ended one whose pid nobody has taken since. */
struct session *attachment_find(struct manager *manager, pid_t pid);

/* Null unless it is attached. */
struct span *attachment_span(const struct session *session);

/* These are of the last attach, even if that has ended. The texts are empty if there is none. */
const char *attachment_rule(const struct session *session);
const char *attachment_service(const struct session *session);
uid_t attachment_owner(const struct session *session);
double attachment_max_overhead_percent(const struct session *session);

/* The session's options, without the --http and the routes that only measurements have. */
void attachment_options(const struct session *session, struct trace_options *options);
