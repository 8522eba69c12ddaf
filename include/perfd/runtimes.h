/*
 * The runtimes. Each NAME has a `struct runtime_ops NAME_runtime` in daemon/runtime/NAME, and its
 * programs for sites in bpf/NAME/probes.h. A process is reported under the last named one that it
 * has.
 */
#pragma once

#define RUNTIMES(EACH) EACH(native) EACH(ghc) EACH(http)

#define RUNTIME_NUMBER(name) RUNTIME_##name,
enum {
    RUNTIMES(RUNTIME_NUMBER) RUNTIME_COUNT
};

/* Each runtime has its own range of site kinds, whose hits go to its program. */
#define RUNTIME_SITE_KINDS 16
#define RUNTIME_FIRST_KIND(name) (RUNTIME_##name * RUNTIME_SITE_KINDS)
#define RUNTIME_OF_KIND(kind) ((kind) / RUNTIME_SITE_KINDS)
