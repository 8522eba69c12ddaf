/*
 * The system calls of a connection, each ended by a byte 0xff. One that begins with "<" reads the
 * rest, with "*" writes as much from a file, and otherwise writes it. No request is settled twice
 * or out of order, shows a query, or differs when each byte comes in a buffer of its own.
 */
#include "../unit/bpf/conversation.h"
#include "fuzz.h"

static void converse(struct conversation *talk, const uint8_t *data, size_t size, bool bytewise)
{
    conversation_start(talk);
    for (const uint8_t *call = data, *end; call < data + size; call = end + 1) {
        end = memchr(call + 1, 0xff, data + size - call - 1);
        end = end ? end : data + size;
        for (const uint8_t *at = call + 1; at < end;) {
            /* Other protocols are known by the start of a call's first buffer. */
            bool sniffed = at == call + 1 && *call == '<';
            size_t count = !bytewise ? (size_t)(end - at) : sniffed ? HTTP_SNIFF_BYTES : 1;

            count = count < (size_t)(end - at) ? count : (size_t)(end - at);
            conversation_feed(talk, *call == '<' ? HTTP_READ : HTTP_WRITTEN,
                              *call == '*' ? NULL : at, count, at > call + 1);
            at += count;
        }
    }
    REQUIRE(!talk->disordered);
    REQUIRE(talk->requests == talk->framing.requests && talk->settled == talk->framing.answers);
    REQUIRE(!strpbrk(talk->told, "?#\r\n\t\x7f"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct conversation whole, split;

    converse(&whole, data, size, false);
    converse(&split, data, size, true);
    REQUIRE(strcmp(whole.told, split.told) == 0);
    return 0;
}
