#include "session/saved.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "session/session.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/writer.h"

#define STATE_VERSION 1
#define STATE_BYTES_MAX (16 * 1024 * 1024)
#define BOOT_ID_BYTES 37

struct restoring {
    struct waiter waiter;
    bool attach;
    uid_t owner;
    double max_overhead_percent;
};

static void read_boot_id(char id[BOOT_ID_BYTES])
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

    if (!file || !fgets(id, BOOT_ID_BYTES, file))
        id[0] = '\0';
    if (file)
        fclose(file);
}

static bool is_manual(const struct session *session)
{
    return session->attached && !session->rule[0];
}

static int read_wanted(json_t *list, struct wanted *wanted, enum wanted_kind kind,
                       struct failure *failure)
{
    json_t *text;
    size_t index;

    json_array_foreach(list, index, text) {
        if (wanted_add(wanted, kind, json_string_value(text) ?: "", failure))
            return failure->code;
    }
    return 0;
}

static void write_session(struct writer *out, const struct session *session)
{
    const struct trace_options *options = &session->options;
    struct writer events = {0};

    for (size_t i = 0; i < options->events.count; i++) {
        write_raw(&events, ",", i != 0);
        write_raw(&events, options->events.events[i].name, strlen(options->events.events[i].name));
    }
    write_raw(&events, "", 1);
    write_open(out, NULL, '{');
    write_count(out, "pid", session->pid);
    write_count(out, "start_ticks", session->identity.start_ticks);
    write_bool(out, "attached", is_manual(session));
    write_count(out, "owner", session->attached_by);
    write_text(out, "events", events.text);
    wanted_write(&options->wanted, out);
    write_bool(out, "whole_process", options->whole_process);
    write_bool(out, "enable_ghc_events", options->enable_ghc_events);
    write_real(out, "max_overhead",
               is_manual(session) ? session->attached->max_overhead_percent : 0);
    write_bool(out, "ghc_flag_set", session->ghc_events_written);
    if (session->ghc_events_written)
        write_count(out, "ghc_flag_address", session->ghc_events_address);
    write_close(out, '}');
    free(events.text);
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

void saved_write(struct manager *manager)
{
    char boot_id[BOOT_ID_BYTES];
    const struct session *session;
    struct writer out = {0};
    size_t count = 0;
    int error;

    /* Until all is restored, and while perfd shuts down, the file knows better. */
    if (!manager->state_path[0] || manager->stopping || manager->restoring)
        return;
    read_boot_id(boot_id);
    write_open(&out, NULL, '{');
    write_count(&out, "version", STATE_VERSION);
    write_text(&out, "boot_id", boot_id);
    write_open(&out, "processes", '[');
    DL_FOREACH(manager->sessions, session) {
        if (session->phase == PHASE_TRACING &&
            (is_manual(session) || session->ghc_events_written)) {
            write_session(&out, session);
            count++;
        }
    }
    write_close(&out, ']');
    write_close(&out, '}');
    if (count)
        error = replace_file(manager->state_path, &out);
    else
        error = unlink(manager->state_path) < 0 && errno != ENOENT ? -errno : 0;
    if (error)
        log_error("cannot write %s, so a restart will not restore manual attaches: %s",
                  manager->state_path, strerror(-error));
    free(out.text);
}

/* Whoever could write this file could have any process traced, so it must be perfd's own. */
static json_t *read_state(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    const char *fault = NULL;
    json_t *state = NULL;
    struct stat status;
    FILE *file = NULL;

    if (fd < 0 && errno == ENOENT)
        return NULL;
    if (fd < 0 || fstat(fd, &status) < 0 || !(file = fdopen(fd, "r")))
        fault = strerror(errno);
    else if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022))
        fault = "it is not a file that only perfd's user can write";
    else if (status.st_size > STATE_BYTES_MAX || !(state = json_loadf(file, 0, NULL)))
        fault = "it is damaged";
    else if (json_integer_value(json_object_get(state, "version")) != STATE_VERSION)
        fault = "its version is not 1";
    if (file)
        fclose(file);
    else if (fd >= 0)
        close(fd);
    if (!fault)
        return state;
    log_error("not restoring manual attaches from %s: %s", path, fault);
    json_decref(state);
    return NULL;
}

static void on_probed(struct waiter *waiter, struct session *session, const struct failure *failure)
{
    struct restoring *restoring = (struct restoring *)waiter;
    struct manager *manager = session->manager;

    if (failure)
        log_error("not restoring process %d: %s", session->pid, failure->message);
    else if (restoring->attach && session->traceable)
        session_attach(session, restoring->owner, NULL, restoring->max_overhead_percent);
    free(restoring);
    manager->errands--;
    manager->restoring--;
    saved_write(manager);
}

static void restore_process(struct manager *manager, json_t *entry)
{
    json_int_t pid, start_ticks, owner, flag_address = 0;
    int attached, whole_process, enable_ghc_events;
    struct trace_options options = {.has_events = true};
    struct restoring *restoring;
    struct identity identity;
    struct session *session;
    struct failure failure;
    const char *events;

    if (json_unpack(entry, "{s:I, s:I, s:b, s:I, s:s, s:b, s:b, s:F, s?I}", "pid", &pid,
                    "start_ticks", &start_ticks, "attached", &attached, "owner", &owner, "events",
                    &events, "whole_process", &whole_process, "enable_ghc_events",
                    &enable_ghc_events, "max_overhead", &options.max_overhead_percent,
                    "ghc_flag_address", &flag_address) < 0) {
        log_error("ignoring a damaged entry of %s", manager->state_path);
        return;
    }
    if (identity_read(pid, &identity) || identity.start_ticks != (uint64_t)start_ticks)
        return;
    /* It may have run a setuid program while no perfd was there to see it. */
    if (attached && owner != 0 && !(identity.plain && identity.uid == owner))
        return;
    options.any_program = attached;
    options.whole_process = whole_process;
    options.enable_ghc_events = attached && enable_ghc_events;
    options.privileged = owner == 0;
    options.owner = owner;
    if (events_parse(events, &options.events, &failure) ||
        (attached &&
         (read_wanted(json_object_get(entry, "functions"), &options.wanted, WANTED_FUNCTION,
                      &failure) ||
          read_wanted(json_object_get(entry, "usdt"), &options.wanted, WANTED_PAIR, &failure))) ||
        manager_trace(manager, pid, &options, &session, &failure)) {
        log_error("not restoring process %d: %s", (int)pid, failure.message);
        return;
    }
    session->ghc_events_written = flag_address != 0;
    session->ghc_events_address = flag_address;
    restoring = memory_zeroed(1, sizeof(*restoring));
    *restoring =
        (struct restoring){{.ready = on_probed}, attached, owner, options.max_overhead_percent};
    manager->errands++;
    manager->restoring++;
    session_wait(session, WAIT_PROBES, &restoring->waiter);
}

void saved_restore(struct manager *manager)
{
    json_t *state = manager->state_path[0] ? read_state(manager->state_path) : NULL, *entry;
    const char *saved_boot_id = json_string_value(json_object_get(state, "boot_id"));
    char boot_id[BOOT_ID_BYTES];
    size_t index;

    read_boot_id(boot_id);
    manager->restoring++;
    if (saved_boot_id && boot_id[0] && strcmp(saved_boot_id, boot_id) == 0) {
        json_array_foreach(json_object_get(state, "processes"), index, entry)
            restore_process(manager, entry);
    }
    manager->restoring--;
    if (state)
        saved_write(manager);
    json_decref(state);
}
