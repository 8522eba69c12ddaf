/* perfd: reads its options, wires the parts together, and runs the event loop. */
#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include <perfd/version.h>

#include "api/describe.h"
#include "api/listener.h"
#include "api/methods.h"
#include "support/log.h"
#include "support/memory.h"

#define EXIT_USAGE 2
#define LARGE_BLOCK_BYTES (1024 * 1024)

static const char usage[] =
    "Usage: perfd [--socket PATH] [--config FILE] [--events LIST]\n"
    "\n"
    "Measures marked windows of running programs, for perfctl. See perfd(8).\n"
    "\n"
    "  --socket PATH   listen there; else $PERFD_SOCKET, else " PERFD_DEFAULT_SOCKET "\n"
    "  --config FILE   read that file instead of " CONFIG_DEFAULT_PATH "\n"
    "  --events LIST   the default counters, as `perfctl events` names them\n"
    "  --check-config  check the configuration, and exit\n"
    "  --doctor        print this host's checks as JSON, and exit\n"
    "  --private       serve one perfctl: print \"ready\", and exit at the end of stdin\n"
    "  --help          print this, and exit\n"
    "  --version       print the version, and exit\n";

struct options {
    const char *socket;
    const char *config;
    const char *events;
    bool check_config;
    bool private;
};

struct daemon {
    struct options options;
    struct config config;
    struct event_list events;
    sd_event *loop;
    struct api api;
    bool owns_socket;
};

static int print_checks(void)
{
    struct writer out = {0};

    write_open(&out, NULL, '{');
    describe_checks(&out);
    write_close(&out, '}');
    printf("%.*s\n", (int)out.bytes, out.text);
    free(out.text);
    return EXIT_SUCCESS;
}

/* Returns an exit status if there is nothing more to do, else -1. */
static int read_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"socket", required_argument, NULL, 's'},
        {"config", required_argument, NULL, 'c'},
        {"events", required_argument, NULL, 'e'},
        {"check-config", no_argument, NULL, 'k'},
        {"doctor", no_argument, NULL, 'd'},
        {"private", no_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {NULL, 0, NULL, 0},
    };
    const char *socket = getenv("PERFD_SOCKET");
    int option;

    options->socket = socket && *socket ? socket : PERFD_DEFAULT_SOCKET;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
        switch (option) {
        case 's':
            options->socket = optarg;
            break;
        case 'c':
            options->config = optarg;
            break;
        case 'e':
            options->events = optarg;
            break;
        case 'k':
            options->check_config = true;
            break;
        case 'p':
            options->private = true;
            break;
        case 'd':
            return print_checks();
        case 'h':
            return fputs(usage, stdout) < 0;
        case 'V':
            return puts("perfd " PERFD_VERSION) < 0;
        default:
            log_error("see `perfd --help`");
            return EXIT_USAGE;
        }
    }
    if (optind < argc) {
        log_error("unexpected argument '%s'; see `perfd --help`", argv[optind]);
        return EXIT_USAGE;
    }
    return -1;
}

/* Returns an exit status. */
static int read_settings(struct daemon *daemon)
{
    const struct options *options = &daemon->options;
    const char *path = options->config ? options->config : CONFIG_DEFAULT_PATH;
    struct config *config = &daemon->config;
    struct failure failure;

    if (config_load(config, path, options->config != NULL, &failure)) {
        log_error("%s", failure.message);
        return EXIT_FAILURE;
    }
    if (events_parse(config->events[0] ? config->events : EVENTS_DEFAULT, &daemon->events,
                     &failure)) {
        log_error("%s:%u: %s", path, config->events_line, failure.message);
        return EXIT_FAILURE;
    }
    if (options->events && events_parse(options->events, &daemon->events, &failure)) {
        log_error("--events: %s", failure.message);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

static void prepare_process(void)
{
    struct rlimit files;
    sigset_t signals;

    /* Each probe and each counter on each CPU is a descriptor. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Large replies and scans go back to the kernel, instead of staying in the heap. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

static void remove_socket(struct daemon *daemon)
{
    char *path;

    if (!daemon->owns_socket)
        return;
    daemon->owns_socket = false;
    unlink(daemon->options.socket);
    if (daemon->options.private) {
        path = memory_copy_text(daemon->options.socket);
        rmdir(dirname(path));
        free(path);
    }
}

static void stop(struct daemon *daemon)
{
    sd_notify(false, "STOPPING=1");
    remove_socket(daemon);
    server_stop(daemon->api.server);
    manager_stop(daemon->api.manager);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
    (void)source, (void)info;
    stop(context);
    return 0;
}

static int on_stdin(sd_event_source *source, int fd, uint32_t events, void *context)
{
    char ignored[256];

    (void)events;
    if (read(fd, ignored, sizeof(ignored)) <= 0) {
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        stop(context);
    }
    return 0;
}

static int start(struct daemon *daemon, struct failure *failure)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct server_handler handler = {&daemon->api, methods_call, methods_hang_up};
    int error = sd_event_new(&daemon->loop), fd;

    if (error < 0)
        return failure_set(failure, error, "cannot make an event loop: %s", strerror(-error));
    if (manager_new(daemon->loop, &daemon->config, &daemon->events, &daemon->api.manager, failure))
        return failure->code;
    fd = listener_open(daemon->options.socket, failure);
    if (fd < 0)
        return fd;
    daemon->owns_socket = true;

    error = server_new(daemon->loop, fd, &handler, &daemon->api.server);
    for (size_t i = 0; error >= 0 && i < ARRAY_LENGTH(signals); i++)
        error = sd_event_add_signal(daemon->loop, NULL, signals[i], on_signal, daemon);
    if (error >= 0 && daemon->options.private)
        error = sd_event_add_io(daemon->loop, NULL, STDIN_FILENO, EPOLLIN, on_stdin, daemon);
    if (error < 0)
        return failure_set(failure, error, "cannot set up the event loop%s: %s",
                           daemon->options.private ? " (--private needs a pipe as stdin)" : "",
                           strerror(-error));
    return 0;
}

static int serve(struct daemon *daemon)
{
    int error;

    malloc_trim(0);
    sd_notify(false, "READY=1");
    log_info("version " PERFD_VERSION ", listening on %s", daemon->options.socket);
    if (daemon->options.private) {
        puts("ready");
        fflush(stdout);
    }
    error = sd_event_loop(daemon->loop);
    if (error < 0) {
        log_error("the event loop failed: %s", strerror(-error));
        remove_socket(daemon);
        _exit(EXIT_FAILURE);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct daemon daemon = {0};
    struct failure failure;
    int status = read_options(argc, argv, &daemon.options);

    if (status >= 0)
        return status;
    status = read_settings(&daemon);
    if (status != EXIT_SUCCESS || daemon.options.check_config)
        return status;
    if (daemon.options.private)
        log_errors_only();
    prepare_process();

    if (start(&daemon, &failure)) {
        log_error("%s", failure.message);
        status = EXIT_FAILURE;
    } else {
        status = serve(&daemon);
    }
    remove_socket(&daemon);
    server_free(daemon.api.server);
    manager_free(daemon.api.manager);
    sd_event_unref(daemon.loop);
    return status;
}
