/* The syntax of HTTP/1.x messages (RFC 9112), a byte at a time. Each function takes the next byte
 * of a stream, and returns an event or HTTP_NOTHING. See framing.h. */
#ifndef PERFD_BPF_HTTP_FRAMING_SYNTAX_H
#define PERFD_BPF_HTTP_FRAMING_SYNTAX_H

#include "framing_state.h"

#define HTTP_INLINE static inline __attribute__((always_inline))

/* Text as `recent` holds it. */
#define HTTP_WORD4(a, b, c, d) ((__u64)(a) << 24 | (__u64)(b) << 16 | (__u64)(c) << 8 | (__u64)(d))
#define HTTP_WORD(a, b, c, d, e, f, g, h) (HTTP_WORD4(a, b, c, d) << 32 | HTTP_WORD4(e, f, g, h))
#define HTTP_VERSION_1_0 HTTP_WORD('H', 'T', 'T', 'P', '/', '1', '.', '0')
#define HTTP_VERSION_2_0 HTTP_WORD('H', 'T', 'T', 'P', '/', '2', '.', '0')

/* The fields that bear on framing. `matched` is an index into this. */
static const char http_names[64] = "content-length:transfer-encoding:";
enum {
    HTTP_NAME_LENGTH = 0,
    HTTP_NAME_CODING = 15
};

HTTP_INLINE int http_is_digit(__u8 byte)
{
    return byte >= '0' && byte <= '9';
}

HTTP_INLINE __u8 http_lower(__u8 byte)
{
    return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

HTTP_INLINE int http_enter(struct http_stream *stream, enum http_state state)
{
    stream->state = state;
    stream->matched = 0;
    return HTTP_NOTHING;
}

HTTP_INLINE void http_begin_fields(struct http_stream *stream, enum http_state state)
{
    stream->length = 0;
    stream->has_length = stream->has_coding = stream->chunked = stream->in_trailer = 0;
    http_enter(stream, state);
}

/* What `heads` holds for a HEAD: never 0, and different for the requests that share its slot. */
HTTP_INLINE __u8 http_head_mark(__u32 serial)
{
    return (__u8)(serial / HTTP_PIPELINE_MAX) | 0x80;
}

HTTP_INLINE void http_skip_piece(struct http_piece *piece)
{
    piece->left = 0;
    piece->at = piece->copied;
}

/* The bytes are not what HTTP allows here, or cannot be read. A request whose line was whole still
 * gets its response, but after a bad response nothing tells which request the next one answers. */
HTTP_INLINE int http_lose_track(struct http_framing *framing, struct http_piece *piece)
{
    http_skip_piece(piece);
    if (piece->motion == HTTP_READ)
        return http_enter(&framing->in, HTTP_ADRIFT);
    framing->status = 0;
    framing->dropping = framing->requests != framing->answers;
    if (framing->dropping) /* Their responses may still come. */
        framing->confirmed = 0;
    return http_enter(&framing->out, HTTP_ADRIFT);
}

/* Reports the oldest unanswered request. */
HTTP_INLINE int http_settle(struct http_framing *framing, struct http_piece *piece,
                            enum http_event event)
{
    __u32 serial = framing->answers;
    __u8 *head = &framing->heads[serial % HTTP_PIPELINE_MAX];

    if (*head == http_head_mark(serial))
        *head = 0;
    piece->request = serial;
    piece->status = framing->status;
    framing->status = 0;
    framing->answers = serial + 1;
    return event;
}

HTTP_INLINE int http_end_message(struct http_framing *framing, struct http_piece *piece)
{
    if (piece->motion == HTTP_READ)
        return http_enter(&framing->in, HTTP_AT_START);
    http_enter(&framing->out, HTTP_AT_START);
    return http_settle(framing, piece, HTTP_ANSWERED);
}

/* The request line */

HTTP_INLINE void http_keep(struct http_framing *framing, __u8 byte)
{
    __u64 bytes = framing->text_bytes;

    if (bytes >= HTTP_TEXT_MAX) {
        framing->text_cut = 1;
        return;
    }
    framing->text[bytes] = (char)byte;
    framing->text_bytes = bytes + 1;
}

#define HTTP_METHOD_IS(framing, name)                                                              \
    ((framing)->method_bytes == sizeof(name) - 1 &&                                                \
     http_same((framing)->text, name, sizeof(name) - 1))

HTTP_INLINE int http_same(const char *text, const char *name, int bytes)
{
    int differs = 0;

    for (int i = 0; i < bytes; i++)
        differs |= text[i] ^ name[i];
    return !differs;
}

HTTP_INLINE int http_end_request_line(struct http_framing *framing, struct http_piece *piece)
{
    __u32 serial = framing->requests;
    __u8 *head = &framing->heads[serial % HTTP_PIPELINE_MAX];
    int is_head = HTTP_METHOD_IS(framing, "HEAD");

    if (framing->in.recent == HTTP_VERSION_2_0 && HTTP_METHOD_IS(framing, "PRI")) {
        framing->in.state = framing->out.state = HTTP_IGNORED;
        return HTTP_2;
    }
    if ((framing->in.recent & ~1ULL) != HTTP_VERSION_1_0)
        return http_lose_track(framing, piece);
    if (serial - framing->answers >= HTTP_UNANSWERED_MAX || (is_head && *head)) {
        framing->in.state = HTTP_IGNORED;
        return HTTP_GIVEN_UP;
    }
    if (is_head)
        *head = http_head_mark(serial);
    if (HTTP_METHOD_IS(framing, "CONNECT"))
        framing->connect = serial + 1;
    http_begin_fields(&framing->in, HTTP_AT_FIELD);
    piece->request = serial;
    piece->split = framing->announced;
    framing->requests = serial + 1;
    return HTTP_REQUEST;
}

HTTP_INLINE int http_method_byte(struct http_framing *framing, struct http_piece *piece, __u8 byte)
{
    if (byte == ' ') {
        framing->method_bytes = framing->text_bytes;
        /* A load balancer may put a line of the PROXY protocol before the first request. */
        if (HTTP_METHOD_IS(framing, "PROXY") && !framing->requests)
            return http_enter(&framing->in, HTTP_IN_PROXY_LINE);
        /* The target of a CONNECT is a host, which is passed over as a query is. */
        if (HTTP_METHOD_IS(framing, "CONNECT"))
            return http_enter(&framing->in, HTTP_IN_QUERY);
        http_keep(framing, ' ');
        return http_enter(&framing->in, HTTP_AT_TARGET);
    }
    if (((byte < 'A' || byte > 'Z') && byte != '-' && byte != '_') ||
        framing->text_bytes >= HTTP_METHOD_MAX)
        return http_lose_track(framing, piece);
    http_keep(framing, byte);
    return HTTP_NOTHING;
}

/* Keeps the path alone: no scheme, user, host, query or fragment. */
HTTP_INLINE int http_target_byte(struct http_framing *framing, struct http_piece *piece, __u8 byte)
{
    struct http_stream *in = &framing->in;
    int ends_path = byte == ' ' || byte == '?' || byte == '#';

    if (byte < ' ' || byte == 0x7f)
        return http_lose_track(framing, piece);
    switch (in->state) {
    case HTTP_AT_TARGET:
        if (byte == ' ')
            return HTTP_NOTHING;
        if (byte != '/' && byte != '*')
            return http_lower(byte) == 'h' ? http_enter(in, HTTP_IN_SCHEME)
                                           : http_lose_track(framing, piece);
        http_keep(framing, byte);
        return http_enter(in, byte == '/' ? HTTP_IN_PATH : HTTP_IN_QUERY);
    case HTTP_IN_SCHEME:
        if (byte == ':')
            return http_enter(in, HTTP_IN_SLASHES);
        return ends_path ? http_lose_track(framing, piece) : HTTP_NOTHING;
    case HTTP_IN_SLASHES:
        if (byte != '/')
            return http_lose_track(framing, piece);
        return ++in->matched == 2 ? http_enter(in, HTTP_IN_AUTHORITY) : HTTP_NOTHING;
    case HTTP_IN_AUTHORITY:
        if (byte != '/' && !ends_path)
            return HTTP_NOTHING;
        http_keep(framing, '/');
        in->state = HTTP_IN_PATH;
        break;
    case HTTP_IN_PATH:
        if (!ends_path)
            http_keep(framing, byte);
        break;
    default:
        break;
    }
    if (ends_path)
        http_enter(in, byte == ' ' ? HTTP_IN_VERSION : HTTP_IN_QUERY);
    return HTTP_NOTHING;
}

HTTP_INLINE int http_request_byte(struct http_framing *framing, struct http_piece *piece, __u8 byte)
{
    struct http_stream *in = &framing->in;

    switch (in->state) {
    case HTTP_AT_START:
        if (byte == '\r' || byte == '\n')
            return HTTP_NOTHING;
        if (byte < 'A' || byte > 'Z')
            return http_lose_track(framing, piece);
        framing->text_bytes = framing->text_cut = framing->announced = 0;
        http_keep(framing, byte);
        return http_enter(in, HTTP_IN_METHOD);
    case HTTP_IN_METHOD:
        return http_method_byte(framing, piece, byte);
    case HTTP_IN_VERSION:
        if (byte == ' ' && !in->matched)
            return HTTP_NOTHING;
        in->recent = in->recent << 8 | byte;
        return ++in->matched == 8 ? http_enter(in, HTTP_AT_LINE_END) : HTTP_NOTHING;
    case HTTP_AT_LINE_END:
        if (byte == '\n')
            return http_end_request_line(framing, piece);
        return byte == '\r' ? HTTP_NOTHING : http_lose_track(framing, piece);
    default:
        return http_target_byte(framing, piece, byte);
    }
}

/* The status line */

HTTP_INLINE int http_end_status(struct http_framing *framing, struct http_piece *piece)
{
    __u32 unanswered = framing->requests - framing->answers;
    __u16 status = framing->out.length;
    __u8 reading = framing->in.state;

    if (status < 100)
        return http_lose_track(framing, piece);
    /* With its last answer the server shows that it has had all that the client sent so far. If
     * that answer is to no known request, what passed for a body was not one. */
    if (status >= 200 && ((unanswered <= 1 && reading == HTTP_ADRIFT) ||
                          (!unanswered && reading > HTTP_IN_STATUS && reading < HTTP_ADRIFT)))
        framing->restart = 1;
    if (!unanswered) {
        if (status == 101 && reading != HTTP_IGNORED)
            framing->in.state = HTTP_SWITCHED;
        http_lose_track(framing, piece);
        /* These are also the answers to garbage, to silence and to a line without end. */
        return framing->confirmed && status >= 200 && status != 400 && status != 408 &&
                       status != 414
                   ? HTTP_MISSED
                   : HTTP_NOTHING;
    }
    /* A request that was followed by what is none was itself part of a body. */
    if (framing->midway && !framing->confirmed && reading == HTTP_ADRIFT && !framing->connect) {
        framing->restart = status >= 200;
        return http_lose_track(framing, piece);
    }
    framing->confirmed = 1;
    framing->status = status;
    http_begin_fields(&framing->out, HTTP_IN_LINE);
    return HTTP_NOTHING;
}

/* Follows "HTTP/1.1 200". */
HTTP_INLINE int http_status_byte(struct http_framing *framing, struct http_piece *piece, __u8 byte)
{
    struct http_stream *out = &framing->out;

    if (out->state == HTTP_AT_START) {
        if (byte == '\r' || byte == '\n')
            return HTTP_NOTHING;
        out->length = 0;
        http_enter(out, HTTP_IN_STATUS);
    }
    __u32 at = out->matched++;

    if (at < 8) {
        __u8 expected = (__u8)(HTTP_VERSION_1_0 >> (56 - 8 * at));

        return byte == expected || (at == 7 && byte == '1') ? HTTP_NOTHING
                                                            : http_lose_track(framing, piece);
    }
    if (at == 8)
        return byte == ' ' ? HTTP_NOTHING : http_lose_track(framing, piece);
    if (!http_is_digit(byte))
        return http_lose_track(framing, piece);
    out->length = out->length * 10 + (byte - '0');
    return at == 11 ? http_end_status(framing, piece) : HTTP_NOTHING;
}

/* Fields and chunks, which are alike in both directions */

/* Decides how long the body is, as section 6.3 of the RFC does. */
HTTP_INLINE int http_end_head(struct http_framing *framing, struct http_piece *piece,
                              struct http_stream *stream)
{
    if (piece->motion == HTTP_READ) {
        /* What follows a CONNECT belongs to the tunnel, unless the server refuses it. */
        if (framing->connect == framing->requests || (stream->has_coding && !stream->chunked))
            return http_lose_track(framing, piece);
    } else {
        __u32 serial = framing->answers;
        __u16 status = framing->status;

        if (status == 101 || (framing->connect == serial + 1 && status / 100 == 2)) {
            framing->in.state = status == 101 ? HTTP_SWITCHED : HTTP_IGNORED;
            stream->state = HTTP_IGNORED;
            framing->dropping = framing->requests != serial + 1;
            return http_settle(framing, piece, HTTP_ANSWERED);
        }
        if (status < 200) {
            framing->status = 0;
            return http_enter(stream, HTTP_AT_START);
        }
        if (status == 204 || status == 304 ||
            framing->heads[serial % HTTP_PIPELINE_MAX] == http_head_mark(serial))
            return http_end_message(framing, piece);
        if (stream->has_coding ? !stream->chunked : !stream->has_length)
            return http_enter(stream, HTTP_UNTIL_CLOSE);
    }
    if (stream->chunked) {
        stream->length = 0;
        return http_enter(stream, HTTP_IN_CHUNK_SIZE);
    }
    return stream->length ? http_enter(stream, HTTP_IN_BODY) : http_end_message(framing, piece);
}

HTTP_INLINE int http_field_byte(struct http_framing *framing, struct http_piece *piece,
                                struct http_stream *stream, __u8 byte)
{
    __u8 lower = http_lower(byte);

    switch (stream->state) {
    case HTTP_AT_FIELD:
        if (byte == '\r')
            return HTTP_NOTHING;
        if (byte == '\n')
            return stream->in_trailer ? http_end_message(framing, piece)
                                      : http_end_head(framing, piece, stream);
        if (stream->in_trailer || (lower != 'c' && lower != 't'))
            return http_enter(stream, HTTP_IN_LINE);
        stream->state = HTTP_IN_NAME;
        stream->matched = (lower == 'c' ? HTTP_NAME_LENGTH : HTTP_NAME_CODING) + 1;
        return HTTP_NOTHING;
    case HTTP_IN_NAME:
        if (lower != (__u8)http_names[stream->matched++ % sizeof(http_names)])
            return http_enter(stream, byte == '\n' ? HTTP_AT_FIELD : HTTP_IN_LINE);
        if (byte != ':')
            return HTTP_NOTHING;
        if (stream->matched == HTTP_NAME_CODING) {
            stream->length = 0;
            return http_enter(stream, HTTP_IN_LENGTH);
        }
        stream->recent = 0;
        return http_enter(stream, HTTP_IN_CODING);
    case HTTP_IN_LENGTH:
        if (http_is_digit(byte) && !(stream->length >> 59)) {
            stream->length = stream->length * 10 + (byte - '0');
            stream->has_length = stream->matched = 1;
            return HTTP_NOTHING;
        }
        if (!stream->matched)
            return byte == ' ' || byte == '\t' ? HTTP_NOTHING : http_lose_track(framing, piece);
        if (byte > ' ' && byte != ',')
            return http_lose_track(framing, piece);
        return http_enter(stream, byte == '\n' ? HTTP_AT_FIELD : HTTP_IN_LINE);
    default: /* Only the last coding counts. */
        if (byte > ' ')
            stream->recent = stream->recent << 8 | lower;
        if (byte != '\n')
            return HTTP_NOTHING;
        stream->has_coding = 1;
        stream->chunked = stream->recent == HTTP_WORD(0, 'c', 'h', 'u', 'n', 'k', 'e', 'd') ||
                          stream->recent == HTTP_WORD(',', 'c', 'h', 'u', 'n', 'k', 'e', 'd');
        return http_enter(stream, HTTP_AT_FIELD);
    }
}

/* Leaves a line whose rest was passed over. */
HTTP_INLINE int http_end_line(struct http_stream *stream)
{
    if (stream->state == HTTP_IN_PROXY_LINE)
        return http_enter(stream, HTTP_AT_START);
    if (stream->state == HTTP_IN_LINE)
        return http_enter(stream, HTTP_AT_FIELD);
    stream->in_trailer = !stream->length;
    return http_enter(stream, stream->length ? HTTP_IN_CHUNK : HTTP_AT_FIELD);
}

HTTP_INLINE int http_chunk_byte(struct http_framing *framing, struct http_piece *piece,
                                struct http_stream *stream, __u8 byte)
{
    __u8 lower = http_lower(byte);

    if (stream->state == HTTP_AT_CHUNK_END) {
        if (byte == '\n')
            return http_enter(stream, HTTP_IN_CHUNK_SIZE);
        return byte == '\r' ? HTTP_NOTHING : http_lose_track(framing, piece);
    }
    if ((http_is_digit(byte) || (lower >= 'a' && lower <= 'f')) && !(stream->length >> 59)) {
        stream->length = stream->length << 4 | (byte <= '9' ? byte - '0' : lower - 'a' + 10);
        stream->matched = 1;
        return HTTP_NOTHING;
    }
    if (!stream->matched || (byte > ' ' && byte != ';'))
        return http_lose_track(framing, piece);
    http_enter(stream, HTTP_IN_CHUNK_LINE);
    return byte == '\n' ? http_end_line(stream) : HTTP_NOTHING;
}

#endif
