#include "census/progress.h"

#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "render/units.h"

#define LOOK_EVERY_NS (10 * NS_PER_MS)
#define DRAW_EVERY_NS (100 * NS_PER_MS)
#define BAR "########################"
#define BAR_COLUMNS ((int)sizeof(BAR) - 1)
/* Fits a terminal of 80, and needs no escape sequence to erase. */
#define LINE_COLUMNS 78

void progress_begin(struct progress *progress, const struct interval *interval, const char *label)
{
    progress->interval = interval;
    progress->label = label;
    progress->next_drawing_ns = clock_read_ns(CLOCK_MONOTONIC) + DRAW_EVERY_NS;
}

void progress_say(struct progress *progress, const char *text)
{
    progress->drawn = isatty(STDERR_FILENO);
    if (progress->drawn)
        fprintf(stderr, "\r%-*.*s", LINE_COLUMNS, LINE_COLUMNS, text);
}

bool progress_update(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    struct progress *progress = context;
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
    double share = total_bytes ? MIN((double)done_bytes / (double)total_bytes, 1) : 0;
    char line[2 * LINE_COLUMNS];

    if (now_ns >= progress->next_look_ns) {
        progress->next_look_ns = now_ns + LOOK_EVERY_NS;
        progress->interrupted |= interval_interrupted(progress->interval, 0);
    }
    if (now_ns >= progress->next_drawing_ns) {
        progress->next_drawing_ns = now_ns + DRAW_EVERY_NS;
        if (total_bytes)
            snprintf(line, sizeof(line), "%s [%-*.*s] %3.0f%% of %s", progress->label, BAR_COLUMNS,
                     (int)(share * BAR_COLUMNS), BAR, floor(100 * share),
                     units_bytes((double)total_bytes).text);
        else
            snprintf(line, sizeof(line), "%s: waiting for a major collection to end",
                     progress->label);
        progress_say(progress, line);
    }
    return !progress->interrupted;
}

void progress_erase(struct progress *progress)
{
    /* With the ^C that the terminal may have echoed. */
    if (progress->drawn)
        fprintf(stderr, "\r%*s\r", LINE_COLUMNS + 2, "");
    progress->drawn = false;
}
