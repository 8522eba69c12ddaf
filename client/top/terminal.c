#include "top/terminal.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The alternate screen, with no cursor and no wrapping of lines. */
#define ENTER "\x1b[?1049h\x1b[?25l\x1b[?7l"
#define LEAVE "\x1b[?7h\x1b[?25h\x1b[?1049l"

bool terminal_usable(void)
{
    const char *name = getenv("TERM");

    return name && *name && strcmp(name, "dumb") != 0 && isatty(STDIN_FILENO) &&
           isatty(STDOUT_FILENO);
}

/* A terminal that is not our controlling one has no foreground for us to be out of. */
static bool in_foreground(void)
{
    pid_t group = tcgetpgrp(STDIN_FILENO);

    return group < 0 || group == getpgrp();
}

bool terminal_take(struct terminal *terminal)
{
    struct winsize size = {0};
    struct termios mode;

    if (!in_foreground())
        return false;
    if (!terminal->taken) {
        if (tcgetattr(STDIN_FILENO, &terminal->saved) < 0)
            return false;
        mode = terminal->saved;
        mode.c_lflag &= ~(ICANON | ECHO);
        mode.c_cc[VMIN] = 1;
        mode.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &mode);
        fputs(ENTER, stdout);
        terminal->taken = true;
    }
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    terminal->lines = size.ws_row ? size.ws_row : 24;
    terminal->columns = size.ws_col ? size.ws_col : 80;
    return true;
}

void terminal_give_back(struct terminal *terminal)
{
    if (terminal->taken && in_foreground()) {
        fputs(LEAVE, stdout);
        fflush(stdout);
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal->saved);
    }
    terminal->taken = false;
}

void terminal_suspend(struct terminal *terminal)
{
    sigset_t stop;

    terminal_give_back(terminal);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

int terminal_key(const unsigned char **input, const unsigned char *end)
{
    static const struct {
        const char *text; /* after ESC [ or ESC O */
        enum key key;
    } sequences[] = {{"A", KEY_UP},       {"B", KEY_DOWN},      {"C", KEY_RIGHT}, {"D", KEY_LEFT},
                     {"H", KEY_HOME},     {"F", KEY_END},       {"1~", KEY_HOME}, {"4~", KEY_END},
                     {"5~", KEY_PAGE_UP}, {"6~", KEY_PAGE_DOWN}};
    int byte = *(*input)++;
    const unsigned char *text;

    if (byte != KEY_ESCAPE || *input == end || (**input != '[' && **input != 'O'))
        return byte == '\r' ? KEY_ENTER : byte == '\b' ? KEY_BACKSPACE : byte;
    /* A sequence ends with its first byte from @ on. */
    for (text = ++*input; *input < end && *(*input)++ < '@';)
        ;
    for (size_t i = 0; i < sizeof(sequences) / sizeof(*sequences); i++)
        if (strlen(sequences[i].text) == (size_t)(*input - text) &&
            memcmp(text, sequences[i].text, *input - text) == 0)
            return sequences[i].key;
    return KEY_UNKNOWN;
}
