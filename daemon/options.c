#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <perfd/version.h>

#include "api/describe.h"
#include "session/history.h"
#include "support/log.h"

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
const char *options_state_directory(const struct options *options)
{
    const char *directory = options->state_directory ?: getenv("STATE_DIRECTORY");

    if (options->private)
        return NULL;
    if (directory)
        return *directory ? directory : NULL;
    return strcmp(options->socket, PERFD_DEFAULT_SOCKET) == 0 ? HISTORY_DEFAULT_DIRECTORY : NULL;
}

int options_read(int argc, char **argv, struct options *options)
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

    options->socket = socket && *socket ? socket : PERFD_DEFAULT_SOCKET;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
        switch (option) {
        case 's':
            options->socket = optarg;
            break;
        case 'c':
            options->settings.config_path = optarg;
            break;
        case 't':
            options->state_directory = optarg;
            break;
        case 'e':
            options->settings.events = optarg;
            break;
        case 'a':
            options->settings.all = true;
            break;
        case 'k':
            options->check_config = true;
            break;
        case 'p':
            options->private = options->settings.ignore_rules = true;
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
