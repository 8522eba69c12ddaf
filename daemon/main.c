/* perfd: reads its options, wires the parts together, and runs the event loop. */
#include <errno.h>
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

#include "api/listener.h"
#include "api/methods.h"
#include "options.h"
#include "session/discovery.h"
#include "session/history.h"
#include "session/saved.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/memory.h"

#define START_PATIENCE_NS (30 * NS_PER_S)
#define LARGE_BLOCK_BYTES (1024 * 1024)

struct daemon {
    struct options options;
    struct settings settings;
    char inherited_path[LISTENER_PATH_MAX];
    int listen_fd;
    sd_event *loop;
    struct api api;
    bool owns_socket;
};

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
    struct daemon *daemon = context;
    struct failure failure;

    (void)source;
    if (info->ssi_signo != SIGHUP) {
        stop(daemon);
        return 0;
    }
    sd_notify(false, "RELOADING=1");
    if (settings_load(&daemon->options.settings, &daemon->settings, &failure))
        log_error("%s; keeping the old configuration", failure.message);
    else if (discovery_reload(daemon->api.manager->discovery, &failure))
        log_error("%s", failure.message);
    else
        log_info("reloaded the configuration: %zu rules", daemon->settings.config.rule_count);
    history_reload(daemon->api.manager->history);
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

static void finish_errands(struct daemon *daemon, uint64_t deadline_ns)
{
    while (daemon->api.manager->errands && clock_now_ns() < deadline_ns)
        sd_event_run(daemon->loop, NS_PER_S / 1000);
}

/* Clients wait in the socket's queue until rules and saved attaches are in force. */
static int take_up_work(struct daemon *daemon, struct failure *failure)
{
    struct manager *manager = daemon->api.manager;
    uint64_t deadline_ns = clock_now_ns() + START_PATIENCE_NS;
    const char *state_directory = options_state_directory(&daemon->options);
    int error = state_directory ? history_new(manager, state_directory) : 0;

    if (error < 0)
        return failure_set(failure, error, "cannot set up the event loop: %s", strerror(-error));
    if (!daemon->options.private && daemon->options.socket[0])
        snprintf(manager->state_path, sizeof(manager->state_path), "%s.state",
                 daemon->options.socket);
    saved_restore(manager);
    finish_errands(daemon, deadline_ns);
    if (discovery_reload(manager->discovery, failure))
        return failure->code;
    finish_errands(daemon, deadline_ns);
    /* Last, so that nothing waits while a large file is checked. */
    history_reload(manager->history);
    return 0;
}

static int start(struct daemon *daemon, struct failure *failure)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct server_handler handler = {&daemon->api, methods_call, methods_hang_up};
    int error = sd_event_new(&daemon->loop);

    if (error < 0)
        return failure_set(failure, error, "cannot make an event loop: %s", strerror(-error));
    if (manager_new(daemon->loop, &daemon->settings, &daemon->api.manager, failure) ||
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
    int status = options_read(argc, argv, &daemon.options);

    if (status >= 0)
        return status;
    if (settings_load(&daemon.options.settings, &daemon.settings, &failure)) {
        log_error("%s", failure.message);
        return failure.code == -ENOEXEC ? EXIT_USAGE : EXIT_FAILURE;
    }
    if (daemon.options.check_config)
        return EXIT_SUCCESS;
    if (daemon.options.private)
        log_errors_only();
    prepare_process();

    if (start(&daemon, &failure) || serve(&daemon, &failure)) {
        log_error("%s", failure.message);
        remove_socket(&daemon);
        /* Jobs may be running. The kernel removes the probes. */
        _exit(EXIT_FAILURE);
    }
    server_free(daemon.api.server);
    history_free(daemon.api.manager->history);
    manager_free(daemon.api.manager);
    sd_event_unref(daemon.loop);
    return EXIT_SUCCESS;
}
