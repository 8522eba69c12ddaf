/* What the configuration says for every session. A reload changes it in place. */
#pragma once

#include "kernel/events.h"
#include "model/grammar.h"

struct settings {
    struct event_list events; /* of a process for which none are named */
    struct spellings spellings;
};
