/* The requests that a process serves, as a source of windows. It has hooks in place of sites. */
#include <inttypes.h>

#include "lib/listening.h"
#include "runtime/target.h"

/* Others ask for the hook on closes at their first request on a UNIX socket. */
static bool listens_on_unix_socket(pid_t pid)
{
    struct listening listening = {0};

    listening_port(&listening, pid);
    listening_clear(&listening);
    return listening.found_unix;
}

static int finish_scan(struct runtime *runtime, const struct runtime_scan *scan,
                       struct failure *failure)
{
    (void)failure;
    runtime->traceable = runtime->makes_windows = scan->request->http;
    if (scan->request->http)
        scan->target->hooks |=
            HOOKS_SOCKETS | (listens_on_unix_socket(scan->pid) ? HOOKS_CLOSES : 0);
    return 0;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void add_loss_notes(const struct runtime_losses *losses, runtime_note_found *add,
                           void *context)
{
    const uint64_t *counts = losses->http_counts;
    uint64_t count;

    if ((count = counts[HTTP_COUNT_TLS]))
        add(context,
            "%" PRIu64 " connection%s used TLS, which cannot be read, so those requests are "
            "missing. Measure behind the proxy that ends TLS, or mark them in the server, as "
            "the middleware requestWindows does",
            count, plural(count));
    if ((count = counts[HTTP_COUNT_HTTP2]))
        add(context,
            "%" PRIu64 " connection%s used HTTP/2, which cannot be read, so those requests are "
            "missing. Have the proxy or the client use HTTP/1.1, or mark them in the server, as "
            "the middleware requestWindows does",
            count, plural(count));
    if ((count = counts[HTTP_COUNT_UNSEEN_IO]))
        add(context,
            "the bytes of %" PRIu64 " read%s or write%s could not be seen, as with io_uring, "
            "sendmmsg or a 32-bit program, so those requests are missing. Turn io_uring off for "
            "the server's sockets, or mark the requests in the server",
            count, plural(count), plural(count));
    if ((count = counts[HTTP_COUNT_UNFOLLOWED]))
        add(context,
            "perfd lost its place in a connection %" PRIu64 " time%s, as after a malformed "
            "response, so some requests are broken or missing",
            count, plural(count));
    if ((count = counts[HTTP_COUNT_AT_READ]))
        add(context,
            "the arrival of %" PRIu64 " request%s was not seen, as when it came before the attach. "
            "Such a window opens at the first read, and lacks the queue before that",
            count, plural(count));
}

const struct runtime_ops http_runtime = {
    .bytes = sizeof(struct runtime),
    .thread_kind = THREAD_OS,
    .offers = NEEDS_FORKS,
    .finish_scan = finish_scan,
    .add_loss_notes = add_loss_notes,
};
