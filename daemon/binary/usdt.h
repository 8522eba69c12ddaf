/* A file's USDT probes, from their notes. */
#pragma once

#include "binary/binary.h"

#define USDT_NOTES_MAX 65536 /* per file; each costs a search of its sections */

/* It lasts for one call. A text that the note lacks is empty. */
struct usdt_probe {
    const char *provider, *name, *operands;
    uint64_t address;
    uint64_t semaphore; /* its address, or 0 */
};

typedef void usdt_visit(void *context, const struct usdt_probe *probe);

/* Leaves out the probes of functions that the linker dropped. Fails as binary_notes does, and with
 * -E2BIG once it has visited the first USDT_NOTES_MAX. */
int usdt_probes(const struct binary *binary, usdt_visit *visit, void *context);
