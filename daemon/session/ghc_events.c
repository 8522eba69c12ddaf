#include "session/ghc_events.h"

#include <errno.h>
#include <unistd.h>

#include "session/saved.h"
#include "support/log.h"
#include "target/ghc_live.h"
#include "target/proc.h"

int ghc_events_open(pid_t pid, const struct ghc_runtime *ghc)
{
    int fd = -1;

    if (ghc->events_flag_address)
        fd = proc_open_memory(pid, true);
    if (fd < 0 && (ghc->events_flag_address || ghc->label_table_address))
        fd = proc_open_memory(pid, false);
    return fd < 0 ? -1 : fd;
}

static bool set_flag(const struct session *session, bool enabled)
{
    const struct ghc_runtime *ghc = session->target->ghc;
    int error = ghc_events_set(session->memory_fd, ghc, enabled);

    if (error == -EBADF)
        error = ghc_events_set_through(proc_live_thread(session->pid), session->memory_fd, ghc,
                                       enabled);
    if (error && error != -ESRCH)
        log_error("process %d: cannot write GHC's flag: %s", session->pid, strerror(-error));
    return !error;
}

void ghc_events_update(struct session *session)
{
    const struct ghc_runtime *ghc = session->target ? session->target->ghc : NULL;

    if (!ghc || !ghc->events_flag_address || session->memory_fd < 0 ||
        ghc_events_get(session->memory_fd, ghc, &session->ghc_events_on))
        return;
    /* A held process is stopped again once its runtime has read its own flags. */
    if (session->options.held && (session->state->flags & PROCESS_AWAIT_RUNTIME))
        return;
    if (session->ghc_events_on || !session->options.enable_ghc_events)
        return;
    /* Saved first, so that the next perfd puts it back whenever this one dies. */
    session->ghc_events_written = true;
    session->ghc_events_address = ghc->events_flag_address;
    saved_write(session->manager);
    session->ghc_events_on = set_flag(session, true);
    if (session->ghc_events_on)
        log_info("process %d: turned GHC's user events on", session->pid);
}

void ghc_events_begin(struct session *session)
{
    if (session->target->ghc->events_flag_address)
        session->state->flags |= PROCESS_AWAIT_RUNTIME;
    session->ghc_events_on = false;
    /* What an earlier perfd saved may be of a program that the process has since left. */
    session->ghc_events_written &=
        session->ghc_events_address == session->target->ghc->events_flag_address;
    ghc_events_update(session);
}

void ghc_events_runtime_started(struct session *session)
{
    session->state->flags &= ~PROCESS_AWAIT_RUNTIME;
    ghc_events_update(session);
}

void ghc_events_restore(struct session *session)
{
    if (session->ghc_events_written && session->memory_fd >= 0 && session->target->ghc &&
        set_flag(session, false))
        log_info("process %d: turned GHC's user events off again", session->pid);
}

void ghc_events_forget(struct session *session)
{
    if (session->memory_fd >= 0)
        close(session->memory_fd);
    session->memory_fd = -1;
    session->ghc_events_written = false;
    session->state->flags &= ~PROCESS_AWAIT_RUNTIME;
}
