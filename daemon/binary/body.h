/* One function's code: where a probe sees it begin, and every instruction by which it can end. */
#pragma once

#include "binary/body_exit.h"
#include "binary/frames.h"
#include "binary/names.h"

#define BODY_PIECES_MAX 16
#define BODY_BYTES_MAX (1 << 20)
#define BODY_EXITS_MAX 256
#define BODY_FILE_BYTES_MAX (32 << 20) /* of all the functions that are decoded in one file */

/* A file's code, and what tells its functions apart. */
struct code_file {
    const struct binary *binary;
    const struct names *names;
    const struct frames *frames;
    bool slow_sites;
    uint64_t decoded_bytes; /* and other work that the file can make large */
};

struct body {
    uint64_t address;
    const char *refusal;  /* continues a sentence that starts with its name; or null */
    struct step entry;    /* every call passes it once, before any of its work */
    uint32_t entry_depth; /* the bytes that it has taken of the stack by then */
    struct body_exit *exits;
    size_t exit_count;
};

/* The caller clears the body, even if it is refused. */
void body_read(struct code_file *file, uint64_t address, struct body *body);
void body_clear(struct body *body);
