/* Compares what the code of a runtime says about its threads with the threads of a live process. */
#pragma once

#include "runtime/ghc/facts.h"

/* Both are constants, and null if it passed. */
struct ghc_check {
    const char *fault;     /* what is wrong, however the moment was chosen */
    const char *unchecked; /* why nothing is known */
};

/* Only reads. It can block, and waits some milliseconds for a collection to end. */
struct ghc_check ghc_check_memory(const struct ghc_facts *ghc, int memory_fd);

bool ghc_check_is_tested_layout(const struct ghc_layout *layout);
