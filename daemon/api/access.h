/*
 * Who may do what. Root may do anything, and the perfd group may read everything. Anyone else may
 * see and trace only the processes that they could ptrace.
 */
#pragma once

#include "api/server.h"
#include "observe/attachment.h"

#define ACCESS_GROUP "perfd"
#define USER_PROCESSES_MAX 64 /* that one user other than root has traced at once */
#define USER_KEPT_MAX 256     /* with the ended ones whose figures are kept */

struct peer {
    struct call *call;
    pid_t pid;
    uid_t uid;
    gid_t gid;
    bool reads_all;
    bool other_pid_namespace;
    uint64_t user_namespace;
};

/* From the credentials that the socket's other end had when it connected. */
void access_identify(struct call *call, struct peer *peer);

bool access_may_trace(const struct peer *peer, const struct identity *identity);
bool access_may_see(const struct peer *peer, const struct identity *identity);

/* The process must have been the peer's to trace at every check since the session began. */
bool access_may_read(const struct peer *peer, struct session *session);

/* Where these give false, they have answered the peer's call with the reason. */
bool access_check_trace(const struct peer *peer, const struct manager *manager, pid_t pid,
                        const struct trace_options *options);
bool access_check_read(const struct peer *peer, struct session *session);
bool access_check_change(const struct peer *peer, struct session *session);
/* For what reveals or changes more than figures. `action` is a verb, for the message. */
bool access_check_memory(const struct peer *peer, struct session *session, const char *action);
