#include "api/access.h"

#include "api/parameters.h"

#include <errno.h>
#include <grp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define PEER_GROUPS_MAX 1024
#define ANCESTORS_MAX 256

/* The file alone is read: a name service could keep the event loop waiting. */
static bool find_group(gid_t *gid)
{
    FILE *file = fopen("/etc/group", "re");
    const struct group *group;
    bool found = false;

    while (file && !found && (group = fgetgrent(file))) {
        found = strcmp(group->gr_name, ACCESS_GROUP) == 0;
        *gid = group->gr_gid;
    }
    if (file)
        fclose(file);
    return found;
}

static bool in_group(int socket_fd, gid_t primary)
{
    gid_t groups[PEER_GROUPS_MAX], wanted;
    socklen_t bytes = sizeof(groups);

    if (!find_group(&wanted))
        return false;
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) < 0)
        bytes = 0;
    for (size_t i = 0; i < bytes / sizeof(*groups); i++) {
        if (groups[i] == wanted)
            return true;
    }
    return primary == wanted;
}

void access_identify(struct call *call, struct peer *peer)
{
    struct ucred credentials;
    socklen_t bytes = sizeof(credentials);
    uint64_t pid_namespace;

    if (getsockopt(call->socket_fd, SOL_SOCKET, SO_PEERCRED, &credentials, &bytes) < 0) {
        *peer = (struct peer){.call = call, .uid = (uid_t)-1, .gid = (gid_t)-1};
        return;
    }
    pid_namespace = identity_namespace(credentials.pid, "pid");
    *peer = (struct peer){
        .call = call,
        .pid = credentials.pid,
        .uid = credentials.uid,
        .gid = credentials.gid,
        .reads_all = credentials.uid == 0 || in_group(call->socket_fd, credentials.gid),
        .other_pid_namespace =
            !credentials.pid ||
            (pid_namespace && pid_namespace != identity_namespace(getpid(), "pid")),
        .user_namespace = identity_namespace(credentials.pid, "user"),
    };
}

bool access_may_trace(const struct peer *peer, const struct identity *identity)
{
    return peer->uid == 0 ||
           (identity->plain && identity->uid == peer->uid && identity->gid == peer->gid &&
            !peer->other_pid_namespace && peer->user_namespace &&
            identity->user_namespace == peer->user_namespace);
}

bool access_may_see(const struct peer *peer, const struct identity *identity)
{
    return peer->reads_all || access_may_trace(peer, identity);
}

static bool owns(const struct peer *peer, struct session *session)
{
    session_refresh_identity(session);
    return !session_status(session).changed_hands &&
           access_may_trace(peer, session_identity(session));
}

bool access_may_read(const struct peer *peer, struct session *session)
{
    return peer->reads_all || owns(peer, session);
}

static bool refuse(const struct peer *peer, pid_t pid, const char *action, const char *cure)
{
    return call_refuse(peer->call, -EPERM,
                       "not permitted to %s process %d: you could not ptrace it. Use sudo%s",
                       action, pid, cure);
}

/* Yama limits attaching with ptrace, and so writing, but not what perf or /proc reveal. */
static bool yama_allows(const struct peer *peer, const struct identity *identity)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    int scope = file ? fgetc(file) : '0';
    struct identity ancestor = *identity;

    if (file)
        fclose(file);
    for (int depth = 0; scope == '1' && depth < ANCESTORS_MAX; depth++) {
        if (ancestor.parent == peer->pid)
            return true;
        if (identity_read(ancestor.parent, &ancestor))
            break;
    }
    return scope == '0';
}

bool access_check_trace(const struct peer *peer, const struct manager *manager, pid_t pid,
                        const struct trace_options *options)
{
    const struct session *session;
    struct identity identity;
    struct failure failure;
    size_t owned = 0, kept = 0;

    if (peer->uid == 0)
        return true;
    if (identity_read(pid, &identity)) {
        session_no_process(pid, &failure);
        return call_fail(peer->call, &failure);
    }
    if (!access_may_trace(peer, &identity))
        return refuse(peer, pid, "trace", "");
    if (options->enable_ghc_events && !yama_allows(peer, &identity))
        return call_refuse(peer->call, -EPERM,
                           "not permitted: --enable-ghc-events writes to process %d, and "
                           "kernel.yama.ptrace_scope does not let you ptrace it. Use sudo",
                           pid);
    if (options->http && !yama_allows(peer, &identity))
        return call_refuse(peer->call, -EPERM,
                           "not permitted: --http reads the requests of process %d, and "
                           "kernel.yama.ptrace_scope does not let you ptrace it. Use sudo",
                           pid);
    for (session = manager->sessions; session; session = session_next(session)) {
        kept += session_options(session)->owner == peer->uid && session_has_figures(session) &&
                span_first(session);
        if (!session_is_tracing(session))
            continue;
        if (session_pid(session) == pid && session_status(session).changed_hands)
            return refuse(peer, pid, "trace", "");
        if (session_pid(session) == pid)
            return true;
        owned += session_options(session)->owner == peer->uid;
    }
    if (owned >= USER_PROCESSES_MAX || kept >= USER_KEPT_MAX)
        return call_refuse(
            peer->call, -E2BIG,
            "you have reached the limit for a user: %d traced processes, and %d with "
            "those that have ended",
            USER_PROCESSES_MAX, USER_KEPT_MAX);
    return true;
}

bool access_check_read(const struct peer *peer, struct session *session)
{
    if (access_may_read(peer, session))
        return true;
    return refuse(peer, session_pid(session), "read the figures of",
                  ", or join the group " ACCESS_GROUP);
}

bool access_check_memory(const struct peer *peer, struct session *session, const char *action)
{
    if (peer->uid == 0)
        return true;
    if (!owns(peer, session))
        return refuse(peer, session_pid(session), action, "");
    if (!yama_allows(peer, session_identity(session)))
        return call_refuse(peer->call, -EPERM,
                           "not permitted to %s process %d: kernel.yama.ptrace_scope does not let "
                           "you ptrace it. Use sudo",
                           action, session_pid(session));
    return true;
}

bool access_check_change(const struct peer *peer, struct session *session)
{
    if (peer->uid == 0 || attachment_owner(session) == peer->uid)
        return true;
    return call_refuse(peer->call, -EPERM, "not permitted: process %d was attached by %s. Use sudo",
                       session_pid(session),
                       attachment_rule(session)[0] ? "a rule" : "another user");
}
