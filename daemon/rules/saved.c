#include "rules/saved.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/writer.h"
#include "observe/attachment.h"
#include "rules/rule.h"

#define STATE_VERSION 1
#define STATE_BYTES_MAX (16 * 1024 * 1024)
#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define BOOT_ID_BYTES 37

struct restoring {
    struct waiter waiter;
    struct saved *saved;
    bool attach;
    uid_t owner;
    double max_overhead_percent;
};

static bool is_manual(const struct session *session)
{
    return attachment_span(session) && !attachment_rule(session)[0];
}

static void write_session(struct writer *out, const struct session *session)
{
    struct trace_options options;

    attachment_options(session, &options);
    options.max_overhead_percent =
        is_manual(session) ? attachment_max_overhead_percent(session) : 0;
    write_open(out, NULL, '{');
    write_count(out, "pid", session_pid(session));
    write_count(out, "start_ticks", session_identity(session)->start_ticks);
    write_bool(out, "attached", is_manual(session));
    write_count(out, "owner", attachment_owner(session));
    trace_options_save(&options, out);
    write_bool(out, "ghc_flag_set", session_written_switch(session));
    if (session_written_switch(session))
        write_count(out, "ghc_flag_address", session_written_switch(session));
    write_close(out, '}');
}

static int replace_file(const char *path, const struct writer *content)
{
    char temporary[PATH_MAX];
    int fd, error = 0;

    snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);
    fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    errno = ENOSPC;
    if (write(fd, content->text, content->bytes) != (ssize_t)content->bytes ||
        rename(temporary, path) < 0) {
        error = -errno;
        unlink(temporary);
    }
    close(fd);
    return error;
}

/* A failure is logged, and tracing goes on. */
static void saved_write(struct saved *saved)
{
    struct manager *manager = saved->manager;
    char boot_id[BOOT_ID_BYTES];
    const struct session *session;
    struct writer out = {0};
    size_t count = 0;
    int error;

    /* Until all is restored, and while perfd shuts down, the file knows better. */
    if (!saved->path[0] || manager->stopping || saved->restoring)
        return;
    file_read_line(BOOT_ID_PATH, boot_id, sizeof(boot_id));
    write_open(&out, NULL, '{');
    write_count(&out, "version", STATE_VERSION);
    write_text(&out, "boot_id", boot_id);
    write_open(&out, "processes", '[');
    for (session = manager->sessions; session; session = session_next(session)) {
        if (session_is_tracing(session) &&
            (is_manual(session) || session_written_switch(session))) {
            write_session(&out, session);
            count++;
        }
    }
    write_close(&out, ']');
    write_close(&out, '}');
    if (count)
        error = replace_file(saved->path, &out);
    else
        error = unlink(saved->path) < 0 && errno != ENOENT ? -errno : 0;
    if (error)
        log_error("cannot write %s, so a restart will not restore manual attaches: %s", saved->path,
                  strerror(-error));
    free(out.text);
}

/* Whoever could write this file could have any process traced, so it must be perfd's own. */
static json_t *read_state(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    const char *fault = NULL;
    json_t *state = NULL;
    FILE *file = NULL;
    size_t bytes;

    if (fd < 0 && errno == ENOENT)
        return NULL;
    if (fd < 0 || !(file = fdopen(fd, "r")))
        fault = strerror(errno);
    else if (!file_is_own(fd, &bytes))
        fault = "it is not a file that only perfd's user can write";
    else if (bytes > STATE_BYTES_MAX || !(state = json_loadf(file, 0, NULL)))
        fault = "it is damaged";
    else if (json_integer_value(json_object_get(state, "version")) != STATE_VERSION)
        fault = "its version is not 1";
    if (file)
        fclose(file);
    else
        file_close(&fd);
    if (!fault)
        return state;
    log_error("not restoring manual attaches from %s: %s", path, fault);
    json_decref(state);
    return NULL;
}

static void on_probed(struct waiter *waiter, struct session *session, const struct failure *failure)
{
    struct restoring *restoring = (struct restoring *)waiter;
    struct saved *saved = restoring->saved;
    struct manager *manager = saved->manager;
    char service[RULE_TEXT_MAX];

    rule_service(NULL, session_identity(session), service);
    if (failure)
        log_error("not restoring process %d: %s", session_pid(session), failure->message);
    else if (restoring->attach && session_has_figures(session))
        attachment_begin(session, &(struct attach_request){restoring->owner, NULL, service,
                                                           restoring->max_overhead_percent,
                                                           session_options(session)});
    free(restoring);
    manager->work--;
    saved->restoring--;
    saved_write(saved);
}

static void restore_process(struct saved *saved, json_t *entry)
{
    struct manager *manager = saved->manager;
    json_int_t pid, start_ticks, owner, flag_address = 0;
    struct trace_options options = {0};
    struct restoring *restoring;
    struct identity identity;
    struct session *session;
    struct failure failure;
    int attached, error = 0;

    if (json_unpack(entry, "{s:I, s:I, s:b, s:I, s?I}", "pid", &pid, "start_ticks", &start_ticks,
                    "attached", &attached, "owner", &owner, "ghc_flag_address",
                    &flag_address) < 0) {
        log_error("ignoring a damaged entry of %s", saved->path);
        return;
    }
    if (identity_read(pid, &identity) || identity.start_ticks != (uint64_t)start_ticks)
        return;
    /* It may have run a setuid program while no perfd was there to see it. */
    if (attached && owner != 0 && !(identity.plain && identity.uid == owner))
        return;
    for (enum attach_id id = 0; !error && id < ATTACH_COUNT; id++)
        error = trace_options_read(&options, id, json_object_get(entry, attach_options[id].wire),
                                   &failure);
    /* It is there only for its flag to be put back. */
    if (!attached) {
        options.enable_ghc_events = false;
        options.wanted = (struct wanted){0};
    }
    options.any_program = attached;
    options.privileged = owner == 0;
    options.owner = owner;
    if (error || manager_trace(manager, pid, &options, &session, &failure)) {
        log_error("not restoring process %d: %s", (int)pid, failure.message);
        return;
    }
    session_inherit_switch(session, flag_address);
    restoring = memory_zeroed(1, sizeof(*restoring));
    *restoring = (struct restoring){{.ready = on_probed, .by_user = !options.privileged},
                                    saved,
                                    attached,
                                    owner,
                                    options.max_overhead_percent};
    manager->work++;
    saved->restoring++;
    session_wait(session, WAIT_PROBES, &restoring->waiter);
}

static void on_changed(void *saved, struct session *session)
{
    (void)session;
    saved_write(saved);
}

void saved_restore(struct saved *saved, struct manager *manager)
{
    json_t *state = saved->path[0] ? read_state(saved->path) : NULL, *entry;
    const char *saved_boot_id = json_string_value(json_object_get(state, "boot_id"));
    char boot_id[BOOT_ID_BYTES];
    size_t index;

    saved->manager = manager;
    saved->listener =
        (struct session_listener){.on[SESSION_CHANGED] = on_changed, .context = saved};
    manager_listen(manager, &saved->listener);
    file_read_line(BOOT_ID_PATH, boot_id, sizeof(boot_id));
    saved->restoring++;
    if (saved_boot_id && boot_id[0] && strcmp(saved_boot_id, boot_id) == 0) {
        json_array_foreach(json_object_get(state, "processes"), index, entry)
            restore_process(saved, entry);
    }
    saved->restoring--;
    if (state)
        saved_write(saved);
    json_decref(state);
}
