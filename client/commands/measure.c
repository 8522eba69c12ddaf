#include "commands/measure.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/daemon.h"
#include "render/units.h"
#include "support/clock.h"
#include "support/field.h"
#include "support/text.h"

struct measurement {
    const struct options *options;
    const char *method;
    measure_printer *print;
    struct daemon daemon;
};

static int fail(const struct measurement *measurement)
{
    text_say("%s", measurement->daemon.connection.message);
    return STATUS_FAILED;
}

static int release(struct measurement *measurement, const json_t *opened)
{
    return connection_call(&measurement->daemon.connection, "Release",
                           json_pack("{s:I}", "span", field_integer(opened, "span")), NULL);
}

static void print_report(const struct measurement *measurement, json_t *report)
{
    measurement->print(stdout, report, &measurement->options->view, measurement->options->format);
    fflush(stdout);
}

/* perfd alone knows whether two lists name the same events, so a short span puts the question. */
static int check_tracing_options(struct measurement *measurement, const json_t *report)
{
    const struct options *options = measurement->options;
    struct options asked = *options;
    json_t *opened;
    int error;

    if (options->given & OPTION(ENABLE_GHC_EVENTS))
        text_say("--enable-ghc-events cannot change the figures since the attach; give it to "
                 "'perfctl attach', or add --duration");
    asked.given &= ~OPTION(ENABLE_GHC_EVENTS);
    if (!(asked.given & (OPTIONS_TRACING | OPTION(OTHERS))))
        return 0;
    if (field_true(report, "ended")) {
        if (asked.given & OPTIONS_TRACING)
            text_say("process %d has ended, so the options of its attach apply, not those given "
                     "here",
                     options->pid);
        return 0;
    }
    error = connection_call(&measurement->daemon.connection, "Measure",
                            options_trace_request(&asked, options->pid), &opened);
    if (!error) {
        error = release(measurement, opened);
        json_decref(opened);
    }
    return error;
}

static int print_attached(struct measurement *measurement, json_t *report)
{
    if (check_tracing_options(measurement, report) < 0)
        return fail(measurement);
    if (view_check(&measurement->options->view, report) < 0)
        return STATUS_USAGE;
    print_report(measurement, report);
    return STATUS_DONE;
}

/* Waits for the duration, one of the blocked `signals`, or the end of the process or of perfd. */
static void await_end(const struct measurement *measurement, int pidfd, const sigset_t *signals)
{
    int64_t duration_ns = measurement->options->duration_ns;
    int64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + duration_ns;
    struct pollfd events[] = {{.fd = signalfd(-1, signals, SFD_CLOEXEC), .events = POLLIN},
                              {.fd = pidfd, .events = POLLIN},
                              {.fd = measurement->daemon.connection.fd, .events = POLLIN}};
    struct timespec left;

    do
        left = clock_left(deadline_ns);
    while (ppoll(events, 3, duration_ns ? &left : NULL, NULL) < 0 && errno == EINTR);
    /* Leaves the line on which the terminal has echoed ^C. */
    if (events[0].revents && isatty(STDERR_FILENO))
        fputc('\n', stderr);
    close(events[0].fd);
}

static void announce(const struct options *options, const json_t *process)
{
    if (!options->duration_ns)
        text_say("measuring %s (pid %d) until it ends; Ctrl-C stops and reports",
                 field_text(process, "comm"), options->pid);
    else if (isatty(STDERR_FILENO))
        text_say("measuring %s (pid %d) for %s", field_text(process, "comm"), options->pid,
                 units_time((double)options->duration_ns).text);
}

static int fetch_span(struct measurement *measurement, json_t **opened, json_t **report)
{
    const struct options *options = measurement->options;
    /* Before the span opens, so that it cannot be a later process with the same id. */
    int pidfd = (int)syscall(SYS_pidfd_open, options->pid, 0), status = STATUS_DONE;
    sigset_t signals, previous;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &previous);
    *opened =
        daemon_call(&measurement->daemon, "Measure", options_trace_request(options, options->pid));
    if (!*opened) {
        status = STATUS_FAILED;
    } else if (view_check(&options->view, json_object_get(*opened, "process")) < 0) {
        status = STATUS_USAGE;
    } else {
        announce(options, json_object_get(*opened, "process"));
        await_end(measurement, pidfd, &signals);
        if (daemon_report(&measurement->daemon, measurement->method, "span",
                          field_integer(*opened, "span"), report) < 0)
            status = fail(measurement);
    }
    /* Taken only now, as timeout(1) sends its signal twice. A later one ends perfctl. */
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        ;
    sigprocmask(SIG_SETMASK, &previous, NULL);
    if (pidfd >= 0)
        close(pidfd);
    return status;
}

static int measure_span(struct measurement *measurement)
{
    json_t *opened = NULL, *report = NULL;
    int status = fetch_span(measurement, &opened, &report);

    if (report)
        print_report(measurement, report);
    if (status != STATUS_FAILED && release(measurement, opened) < 0)
        status = fail(measurement);
    json_decref(report);
    json_decref(opened);
    return status;
}

int measure_and_print(const struct options *options, const char *method, measure_printer *print)
{
    struct measurement measurement = {.options = options, .method = method, .print = print};
    json_t *report = NULL;
    int status;

    if (daemon_open(&measurement.daemon, options->socket, DAEMON_OR_PRIVATE) < 0)
        return STATUS_FAILED;
    if (!options->duration_ns &&
        daemon_report(&measurement.daemon, method, "pid", options->pid, &report) == 0)
        status = print_attached(&measurement, report);
    else if (options->duration_ns ||
             connection_refused(&measurement.daemon.connection, "NotAttached"))
        status = measure_span(&measurement);
    else
        status = fail(&measurement);
    json_decref(report);
    daemon_close(&measurement.daemon);
    return status;
}
