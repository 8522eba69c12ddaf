/* Feeds the framing of HTTP on the host, and writes its events down as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "../../../bpf/http/framing.h"

struct conversation {
    struct http_framing framing;
    unsigned requests, settled, beginnings, splits;
    bool disordered; /* some event had the wrong serial */
    size_t told_bytes;
    char told[1 << 16]; /* such as "GET /a|200|"; what does not fit is left out */
};

static size_t conversation_copied_bytes;

static long http_copy(void *to, __u32 bytes, __u64 address)
{
    conversation_copied_bytes += bytes;
    memcpy(to, (const void *)(uintptr_t)address, bytes); // NOLINT(performance-no-int-to-ptr)
    return 0;
}

static inline void conversation_start(struct conversation *talk)
{
    memset(talk, 0, offsetof(struct conversation, told) + 1);
    conversation_copied_bytes = 0;
}

static inline void conversation_note(struct conversation *talk, const struct http_piece *piece,
                                     enum http_event event)
{
    static const char *const words[] = {
        [HTTP_ANSWERED] = "",         [HTTP_DROPPED] = "dropped ", [HTTP_MISSED] = "missed",
        [HTTP_GIVEN_UP] = "given up", [HTTP_TLS] = "TLS",          [HTTP_2] = "HTTP/2"};
    const struct http_framing *framing = &talk->framing;
    char text[HTTP_TEXT_MAX + 8];
    int bytes;

    if (event == HTTP_BEGINNING) {
        talk->beginnings++;
        return;
    }
    if (event == HTTP_REQUEST) {
        talk->disordered |= piece->request != talk->requests++;
        talk->splits += piece->split;
        bytes = sprintf(text, "%.*s%s|", framing->text_bytes, framing->text,
                        framing->text_cut ? "..." : "");
    } else if (event <= HTTP_DROPPED) {
        talk->disordered |= piece->request != talk->settled++ || talk->settled > talk->requests;
        bytes = sprintf(text, "%s%u|", words[event], piece->status);
    } else {
        bytes = sprintf(text, "%s|", words[event]);
    }
    if (talk->told_bytes + bytes < sizeof(talk->told)) {
        memcpy(talk->told + talk->told_bytes, text, bytes + 1);
        talk->told_bytes += bytes;
    }
}

/* `bytes` is NULL for those that cannot be read. */
static inline void conversation_feed(struct conversation *talk, enum http_motion motion,
                                     const void *bytes, size_t count, bool continued)
{
    static struct http_piece piece; /* keeps stale bytes, as the one in the kernel does */
    int event;

    http_piece_set(&piece, motion, (uintptr_t)bytes, count, continued);
    while ((event = http_framing_next(&talk->framing, &piece)) != HTTP_NOTHING)
        conversation_note(talk, &piece, event);
}
