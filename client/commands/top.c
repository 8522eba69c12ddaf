#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>

#include "cli/command.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "support/colour.h"
#include "support/text.h"
#include "top/lines.h"
#include "top/sampler.h"
#include "top/screen.h"
#include "top/terminal.h"

#define INTERVAL_DEFAULT_NS NS_PER_S
#define INTERVAL_MIN_NS (NS_PER_S / 20)
/* Keys and signals wait while a call does. */
#define SCREEN_TIMEOUT_SECONDS 5
#define PIPED_COLUMNS 160

struct top {
    const struct options *options;
    bool interactive;
    struct daemon daemon;
    struct sampler sampler;
    struct screen screen;
    struct terminal terminal;
    int signal_fd;
    bool quit;
    size_t blocks;
};

static volatile sig_atomic_t signalled;

static void put_line(const char *style, char *line)
{
    bool styled = style && colour_wanted(stdout);

    printf("%s%s%s\n", styled ? style : "", line, styled ? COLOUR_RESET : "");
    free(line);
}

static void print_block(struct top *top, const struct activity *activity)
{
    const struct listing *listing = &top->screen.listing;
    bool as_json = top->options->format == RENDER_JSON;
    struct listed listed = {0};
    struct layout layout;

    listing_choose(listing, activity, !as_json, &listed);
    if (as_json) {
        json_t *json = activity_encode(activity, &listed.rows);

        if (listing->limit)
            json_object_set_new(json, "omitted_rows", json_integer((json_int_t)listed.omitted));
        render_json(stdout, json);
        json_decref(json);
    } else {
        if (top->blocks++)
            putchar('\n');
        put_line(COLOUR_CYAN, lines_title(listing, activity, listed.omitted));
        lines_lay_out(&layout, listing, activity, &listed.rows, PIPED_COLUMNS);
        if (listed.rows.count > 0)
            put_line(COLOUR_BOLD, lines_row(&layout, NULL));
        list_each(row, &listed.rows)
            put_line(NULL, lines_row(&layout, row));
    }
    region_free(&listed.region);
    top->quit |= fflush(stdout) != 0;
}

/* A screen outlasts its daemon, and looks for a new one at each interval. */
static void update_screen(struct top *top)
{
    struct connection *connection = &top->daemon.connection;
    const char *socket = daemon_socket(top->options->socket);
    int error =
        connection->fd < 0 ? connection_open(connection, socket, SCREEN_TIMEOUT_SECONDS) : 0;
    struct activity *activity = NULL;
    char *message;

    if (error)
        message = memory_format("Waiting for perfd: %s: %s.", socket, strerror(-error));
    else if ((error = sampler_read(&top->sampler, connection, &activity)))
        message = memory_format("Waiting for perfd: %s.", connection->message);
    else
        message = memory_format("Measuring the first interval...");
    if (error)
        connection_close(connection);
    screen_update(&top->screen, activity, message);
    free(message);
}

static int update_blocks(struct top *top)
{
    struct activity *activity;
    int error = sampler_read(&top->sampler, &top->daemon.connection, &activity);

    if (error)
        text_say("%s", top->daemon.connection.message);
    else if (activity)
        print_block(top, activity);
    activity_free(activity);
    return error;
}

static void take_signal(struct top *top)
{
    struct signalfd_siginfo signal;

    if (read(top->signal_fd, &signal, sizeof(signal)) != sizeof(signal))
        return;
    if (signal.ssi_signo == SIGTSTP)
        terminal_suspend(&top->terminal);
    else if (signal.ssi_signo == SIGCONT) /* after SIGSTOP, a shell has set its own modes */
        terminal_give_back(&top->terminal);
    else if (signal.ssi_signo != SIGWINCH)
        top->quit = true;
}

static void take_keys(struct top *top)
{
    unsigned char input[4096];
    ssize_t size = read(STDIN_FILENO, input, sizeof(input));

    top->quit |= size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN);
    for (const unsigned char *next = input; size > 0 && next < input + size && !top->quit;)
        top->quit = !screen_press(&top->screen, terminal_key(&next, input + size));
}

static void wait_until(struct top *top, int64_t deadline_ns)
{
    do {
        bool shown = top->interactive && terminal_take(&top->terminal);
        struct pollfd events[] = {{.fd = top->signal_fd, .events = POLLIN},
                                  {.fd = shown ? STDIN_FILENO : -1, .events = POLLIN}};
        struct timespec left;

        if (shown) {
            screen_draw(&top->screen, stdout, top->terminal.lines, top->terminal.columns);
            fflush(stdout);
        }
        left = clock_left(deadline_ns);
        if (!signalled)
            ppoll(events, 2, &left, NULL);
        if (events[0].revents)
            take_signal(top);
        else if (events[1].revents)
            take_keys(top);
        top->quit |= signalled;
    } while (!top->quit && clock_read_ns(CLOCK_MONOTONIC) < deadline_ns);
}

static void note_signal(int signal_number)
{
    (void)signal_number;
    signalled = true;
}

/* With no screen to restore, signals are not blocked: they must end a write that nobody reads. */
static int catch_signals(struct top *top)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};
    struct sigaction action = {.sa_handler = note_signal};
    sigset_t signals;

    if (!top->interactive)
        return sigaction(SIGINT, &action, NULL) | sigaction(SIGTERM, &action, NULL);
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LENGTH(caught); i++)
        sigaddset(&signals, caught[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    top->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    return top->signal_fd;
}

static int watch(struct top *top, int64_t interval_ns)
{
    int64_t due_ns = clock_read_ns(CLOCK_MONOTONIC);
    int64_t end_ns = top->options->duration_ns ? due_ns + top->options->duration_ns : INT64_MAX;

    for (bool last = false; !top->quit;) {
        if (top->interactive)
            update_screen(top);
        else if (update_blocks(top) < 0)
            return STATUS_FAILED;
        if (last || top->quit)
            break;
        /* After a stall or a suspension, there is no catching up in a burst of short intervals. */
        if (clock_read_ns(CLOCK_MONOTONIC) > due_ns + interval_ns / 2)
            due_ns = clock_read_ns(CLOCK_MONOTONIC);
        due_ns += interval_ns;
        last = due_ns > end_ns - INTERVAL_MIN_NS;
        wait_until(top, last ? end_ns : due_ns);
    }
    return STATUS_DONE;
}

static int run(const struct options *options)
{
    struct top top = {
        .options = options,
        .signal_fd = -1,
        .sampler = {.pid = options->pid, .selector = options->selector},
        .interactive = options->format == RENDER_TABLE && terminal_usable(),
        .screen = {
            .listing = {.sort = SORT_CPU, .tag = options->view.tag, .limit = options->view.limit},
            .colour = colour_wanted(stdout)}};
    const char *sort = options->values[OPTION_SORT];
    int64_t interval_ns = options->interval_ns ? options->interval_ns : INTERVAL_DEFAULT_NS;
    int status = STATUS_FAILED;

    if (sort && listing_parse_sort(&top.screen.listing, sort) < 0) {
        text_say("top's --sort needs " LISTING_SORT_NAMES ", not '%s'", sort);
        return STATUS_USAGE;
    }
    if (interval_ns < INTERVAL_MIN_NS) {
        text_say("top's --interval needs 50ms or more, not '%s'", options->values[OPTION_INTERVAL]);
        return STATUS_USAGE;
    }
    if (daemon_open(&top.daemon, options->socket, DAEMON_REQUIRED) < 0)
        return STATUS_FAILED;
    if (top.interactive) {
        static char frame[1 << 16];

        setvbuf(stdout, frame, _IOFBF, sizeof(frame));
        top.daemon.connection.timeout_seconds = SCREEN_TIMEOUT_SECONDS;
    }
    if (catch_signals(&top) < 0)
        text_say("cannot watch for signals: %s", strerror(errno));
    else
        status = watch(&top, interval_ns);
    terminal_give_back(&top.terminal);
    screen_clear(&top.screen);
    sampler_clear(&top.sampler);
    daemon_close(&top.daemon);
    return status;
}

const struct command command_top = {
    .name = "top",
    .summary = "watch the windows of all traced processes, live",
    .description = "Shows the rate, p50, p99, CPU share and allocation rate of each tag of each "
                   "traced process, over the last --interval (default: 1s). It traces nothing "
                   "itself. --sort takes " LISTING_SORT_NAMES ". On a terminal, the last line "
                   "lists the keys; piped, it prints a block for each interval, or with --json a "
                   "line.",
    .process_optional = true,
    .options = OPTIONS_PROCESS | OPTION(INTERVAL) | OPTION(DURATION) | OPTION(SORT) | OPTION(TAG) |
               OPTION(LIMIT) | OPTION(JSON),
    .choices = {[OPTION_SORT] = "cpu rate p50 p99 alloc pid tag"},
    .help = {[OPTION_SORT] = "the column: cpu (the default), rate, p50, p99, alloc, pid or tag",
             [OPTION_INTERVAL] = "the time between two updates"},
    .run = run,
};
