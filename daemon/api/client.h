/* One connection's rights, its spans, and the state of its one call. */
#pragma once

#include "api/access.h"
#include "api/report.h"
#include "api/server.h"

#define CLIENT_SPANS_MAX 4096
#define SESSION_SPANS_MAX 64
#define SESSION_USER_SPANS_MAX 8 /* past this many, only root opens more */

struct api {
    struct manager *manager;
    struct rules *rules;
    struct server *server;
};

struct client;

typedef void client_step(struct client *client, struct session *session);

struct client {
    struct waiter waiter;
    struct api *api;
    struct call *call;
    struct peer peer;
    client_step *then;
    struct span *span; /* that the call names */
    bool any_program;  /* these two are of the call's options */
    double max_overhead_percent;
    bool listening;
    struct trace_options *attaching; /* those of its last Attach; owned, or null */
    bool packed;                     /* the call's parameter of that name */
    struct report_shape shape;
    struct span *spans;
    size_t span_count;
};

/* Goes on with `then` when the session is ready, or answers with the failure. */
void client_wait(struct client *client, struct session *session, enum wait_for reason,
                 client_step *then);

/* One of its own spans, or null. */
struct span *client_find_span(const struct client *client, uint64_t id);

/* Where these give null or false, they have answered with the error. */
struct span *client_add_span(struct client *client, struct session *session);
struct span *client_own_span(struct client *client);            /* by the parameter "span" */
struct session *client_attached_session(struct client *client); /* by "pid", if it may be read */
bool client_pid(struct client *client, pid_t *pid);

/* Likewise for `what`, which is about all users' processes; or else it waits for its turn. */
bool client_may_read_all(struct client *client, const char *what);

/* Whether it has figures, or a report that says why markers may have gone unseen. */
bool client_span_matters(const struct span *span);

void client_drop_span(struct client *client, struct span *span);

void client_fail_not_attached(struct client *client, pid_t pid);

/* The two halves of a server_handler whose context is a struct api. */
void methods_call(void *context, struct call *call);
void methods_hang_up(void *data);

/* The methods, each of which leads to one answer. */
void method_attach(struct client *client);
void method_detach(struct client *client);
void method_reset(struct client *client);
void method_measure(struct client *client);
void method_follow(struct client *client);
void method_release(struct client *client);
void method_spans(struct client *client);
void method_windows(struct client *client);
void method_threads(struct client *client);
void method_slow(struct client *client);
void method_history(struct client *client);
void method_totals(struct client *client);
void method_waits(struct client *client);
void method_record(struct client *client);
void method_timeline(struct client *client);
void method_profile(struct client *client);
void method_samples(struct client *client);
void method_causal(struct client *client);
void method_candidates(struct client *client);
void method_experiment(struct client *client);
void method_outcome(struct client *client);
void method_services(struct client *client);
void method_processes(struct client *client);
void method_status(struct client *client);
void method_events(struct client *client);
void method_doctor(struct client *client);
