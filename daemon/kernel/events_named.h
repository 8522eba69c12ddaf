/* The events that have the same name on every CPU, and the search for a misspelt name. */
#pragma once

#include "kernel/events.h"

/* Fills in the name, type and config of a generic event, a cache event or an alias of either. */
bool events_named_find(const char *name, struct event *event);

struct nearest_name {
    const char *typed;         /* shorter than EVENT_NAME_MAX */
    char name[EVENT_NAME_MAX]; /* empty until something is offered */
    size_t distance;
};

/* Keeps `name` if it is nearer to what was typed than every name offered before. */
void events_named_offer(struct nearest_name *nearest, const char *name);

/* Offers every name and alias that events_named_find knows. */
void events_named_offer_all(struct nearest_name *nearest);
