#include "session/tracee.h"

#include <poll.h>

void tracee_wake(struct tracee *tracee)
{
    sd_event_source_set_enabled(tracee->due, SD_EVENT_ONESHOT);
}

void tracee_report(struct tracee *tracee, enum life_event event)
{
    life_handle(&tracee->life, event);
    tracee_wake(tracee);
}

void tracee_tell(const struct tracee *tracee, enum session_event event)
{
    listeners_tell(tracee->manager->listeners, event, tracee->session);
}

bool tracee_is_traced(const struct tracee *tracee)
{
    return tracee->life.phase == PHASE_TRACING;
}

bool tracee_exited(const struct tracee *tracee)
{
    struct pollfd exit = {.fd = tracee->pidfd, .events = POLLIN};

    return poll(&exit, 1, 0) > 0;
}
