/* The terminal on stdin and stdout, taken over for a full-screen view and given back as it was. */
#pragma once

#include <stdbool.h>
#include <termios.h>

/* Other keys are their bytes. */
enum key {
    KEY_ENTER = '\n',
    KEY_ESCAPE = 0x1b,
    KEY_BACKSPACE = 0x7f,
    KEY_UP = 0x100,
    KEY_DOWN,
    KEY_RIGHT,
    KEY_LEFT,
    KEY_HOME,
    KEY_END,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
    KEY_UNKNOWN,
};

/* All zeroes is one that is not taken. */
struct terminal {
    bool taken;
    struct termios saved;
    int lines, columns;
};

/* Whether both are a terminal that can move its cursor. */
bool terminal_usable(void);

/* Takes it if we are in the foreground, and reads its size. Returns whether we have it. */
bool terminal_take(struct terminal *terminal);
void terminal_give_back(struct terminal *terminal);

/* Does what SIGTSTP, which must be blocked, would have done. Returns once we are continued. */
void terminal_suspend(struct terminal *terminal);

/* Decodes the first key of the bytes from `*input` to `end`, and moves past it. */
int terminal_key(const unsigned char **input, const unsigned char *end);
