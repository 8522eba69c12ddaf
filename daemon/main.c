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
#include <sys/syscall.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include <perfd/version.h>

#include "api/client.h"
#include "api/describe.h"
#include "api/listener.h"
#include "lib/budget.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "observe/profile.h"
#include "rules/config_file.h"
#include "rules/rules.h"
#include "runtime/undo.h"

#define LARGE_BLOCK_BYTES (1024 * 1024)
#define EXIT_USAGE 2

struct options {
    const char *socket;
    const char *state_directory; /* as given, or null */
    struct config_source config;
    bool check_config;
    bool private;
};

struct daemon {
    struct options options;
    struct config config;
    char inherited_path[LISTENER_PATH_MAX];
    int listen_fd;
    sd_event *loop;
    struct attachments attachments;
    struct rules rules;
    struct api api;
    bool owns_socket;
};

static const char usage[] =
    "Usage: perfd [--socket PATH] [--config FILE] [--state-dir DIR] [--events LIST] [--all]\n"
    "\n"
    "Measures marked windows of running programs, for perfctl. See perfd(8).\n"
    "\n"
    "  --socket PATH   listen there; else $PERFD_SOCKET, else " PERFD_DEFAULT_SOCKET "\n"
    "  --config FILE   read that file instead of " CONFIG_DEFAULT_PATH "\n"
    "  --state-dir DIR keep the history there; else $STATE_DIRECTORY, else with the default\n"
    "                  socket " HISTORY_DEFAULT_DIRECTORY ", else nowhere\n"
    "  --events LIST   the default counters, as `perfctl events` names them\n"
    "  --all           trace every process that has markers\n"
    "  --check-config  check the configuration, and exit\n"
    "  --doctor        print this host's checks as JSON, and exit\n"
    "  --private       serve one perfctl: print \"ready\", and exit at the end of stdin\n"
    "  --help          print this, and exit\n"
    "  --version       print the version, and exit\n";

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

/* A perfd on a socket of its own must not share the history of the host's. */
static const char *state_directory(const struct options *options)
{
    const char *directory = options->state_directory ?: getenv("STATE_DIRECTORY");

    if (options->private)
        return NULL;
    if (directory)
        return *directory ? directory : NULL;
    return strcmp(options->socket, PERFD_DEFAULT_SOCKET) == 0 ? HISTORY_DEFAULT_DIRECTORY : NULL;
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
        {"all", no_argument, NULL, 'a'},
        {"state-dir", required_argument, NULL, 't'},
        {NULL, 0, NULL, 0},
    };
    const char *socket = getenv("PERFD_SOCKET");
    int option;

    if (argc == 1 && strcmp(argv[0], UNDO_NAME) == 0)
        return undo_main();
    options->socket = socket && *socket ? socket : PERFD_DEFAULT_SOCKET;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
        switch (option) {
        case 's':
            options->socket = optarg;
            break;
        case 'c':
            options->config.path = optarg;
            break;
        case 't':
            options->state_directory = optarg;
            break;
        case 'e':
            options->config.events = optarg;
            break;
        case 'a':
            options->config.all = true;
            break;
        case 'k':
            options->check_config = true;
            break;
        case 'p':
            options->private = options->config.ignore_rules = true;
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

static int load_config(struct daemon *daemon, struct failure *failure)
{
    if (config_load(&daemon->config, &daemon->options.config, failure))
        return failure->code;
    budget_set(daemon->config.kernel_bytes ?: BUDGET_BYTES_DEFAULT);
    return 0;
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
    rules_stop(&daemon->rules);
    manager_stop(daemon->api.manager);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
    struct daemon *daemon = context;
    struct failure failure;

    (void)source;
    if (info->ssi_signo != SIGHUP) {
        stop(daemon);
        return 0;
    }
    sd_notify(false, "RELOADING=1");
    if (load_config(daemon, &failure))
        log_error("%s; keeping the old configuration", failure.message);
    else if (discovery_reload(daemon->rules.discovery, &failure))
        log_error("%s", failure.message);
    else
        log_info("reloaded the configuration: %zu rules", daemon->config.rule_count);
    history_reload(daemon->rules.history);
    sd_notify(false, "READY=1");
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

static int take_socket(struct daemon *daemon, struct failure *failure)
{
    struct options *options = &daemon->options;

    daemon->listen_fd = options->private ? -ENOENT : listener_inherit(daemon->inherited_path);
    if (daemon->listen_fd >= 0) {
        options->socket = daemon->inherited_path;
        return 0;
    }
    daemon->listen_fd = listener_open(options->socket, options->private, failure);
    daemon->owns_socket = daemon->listen_fd >= 0;
    return daemon->owns_socket ? 0 : failure->code;
}

/* Clients wait in the socket's queue until rules and saved attaches are in force. */
static int take_up_work(struct daemon *daemon, struct failure *failure)
{
    struct manager *manager = daemon->api.manager;
    const struct options *options = &daemon->options;
    const char *socket = !options->private && options->socket[0] ? options->socket : NULL;
    int error = attachments_start(&daemon->attachments, manager);

    daemon->api.rules = &daemon->rules;
    if (error < 0)
        return failure_set(failure, error, "cannot set up the event loop: %s", strerror(-error));
    manager_listen(manager, &span_listener);
    manager_listen(manager, &profile_listener);
    manager_take_over(manager, socket);
    return rules_start(&daemon->rules, manager, &daemon->config, socket, state_directory(options),
                       failure);
}

static int start(struct daemon *daemon, struct failure *failure)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct server_handler handler = {&daemon->api, methods_call, methods_hang_up};
    int error = sd_event_new(&daemon->loop);

    if (error < 0)
        return failure_set(failure, error, "cannot make an event loop: %s", strerror(-error));
    if (manager_new(daemon->loop, &daemon->config.settings, &daemon->api.manager, failure) ||
        take_socket(daemon, failure) || take_up_work(daemon, failure))
        return failure->code;

    error = server_new(daemon->loop, daemon->listen_fd, &handler, &daemon->api.server);
    for (size_t i = 0; error >= 0 && i < ARRAY_LENGTH(signals); i++)
        error = sd_event_add_signal(daemon->loop, NULL, signals[i], on_signal, daemon);
    if (error >= 0 && daemon->options.private)
        error = sd_event_add_io(daemon->loop, NULL, STDIN_FILENO, EPOLLIN, on_stdin, daemon);
    if (error >= 0 && !daemon->options.private)
        error = sd_event_set_watchdog(daemon->loop, true);
    if (error < 0)
        return failure_set(failure, error, "cannot set up the event loop%s: %s",
                           daemon->options.private ? " (--private needs a pipe as stdin)" : "",
                           strerror(-error));
    return 0;
}

static int serve(struct daemon *daemon, struct failure *failure)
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
    return error < 0 ? failure_set(failure, error, "the event loop failed: %s", strerror(-error))
                     : 0;
}

int main(int argc, char **argv)
{
    static struct daemon daemon;
    struct failure failure;
    int status = read_options(argc, argv, &daemon.options);

    if (status >= 0)
        return status;
    if (load_config(&daemon, &failure)) {
        log_error("%s", failure.message);
        return failure.code == -ENOEXEC ? EXIT_USAGE : EXIT_FAILURE;
    }
    if (daemon.options.check_config)
        return EXIT_SUCCESS;
    if (daemon.options.private) {
        log_errors_only();
        /* What perfctl inherited is for its command, and a pipe must end when that closes it. */
        syscall(__NR_close_range, STDERR_FILENO + 1, ~0U, 0);
    }
    prepare_process();

    if (start(&daemon, &failure) || serve(&daemon, &failure)) {
        log_error("%s", failure.message);
        remove_socket(&daemon);
        /* Jobs may be running. The kernel removes the probes. */
        _exit(EXIT_FAILURE);
    }
    server_free(daemon.api.server);
    rules_free(&daemon.rules);
    sd_event_source_disable_unref(daemon.attachments.expiry_timer);
    manager_free(daemon.api.manager);
    sd_event_unref(daemon.loop);
    return EXIT_SUCCESS;
}
