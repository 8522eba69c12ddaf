/* Works out what a window has cost, and adds it to the tallies. */
#pragma once

#include "model/window.h"

/* For either end of a window. Returns the position in the log of the process's activity. */
uint64_t closing_take_reading(struct model *model, const uint64_t *meters, size_t meter_count,
                              struct reading *reading);

/* For a window that closes on its own thread, which has those meters. */
void closing_count(struct model *model, struct window *window, const uint64_t *meters,
                   size_t meter_count, struct measurement *measured);

/* Two threads' meters have only the time in common. The window goes to the one that opened it. */
void closing_count_wall(struct model *model, struct window *window, uint64_t now_ns,
                        struct measurement *measured);

/* A window whose thread has ended was counted as unclosed then. Returns whether it was here. */
bool closing_take_back_unclosed(struct tally *tally, const struct window *window);

/* Gives the children of a window that will not be measured to the one around it. */
void closing_pass_children(struct window *window);
