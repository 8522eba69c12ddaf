/*
 * Finds where the requests on a server's HTTP/1.x connection begin and where their responses end,
 * from the bytes that its system calls moved, in pieces of any size. Bodies are skipped uncopied.
 *
 *     http_piece_set(piece, HTTP_READ, address, bytes, 0);
 *     while ((event = http_framing_next(framing, piece)) != HTTP_NOTHING)
 *         ...
 *
 * A connection may be joined at any point. A request is then believed only at the start of a read,
 * and after a read that began otherwise, only once the server has sent a status line. That also
 * keeps a client's side of a connection silent, and other protocols. The very first read seen may
 * begin, inside a body, exactly at a request line. The response to the real request would seem to
 * confirm that one, so only http_framing_join and the rest of the body can give it away.
 *
 * This compiles for BPF, after bpf_helpers.h, and for the host, where the tests run it. In BPF the
 * steps are global functions, which the verifier checks once and not for each turn of a loop.
 */
#ifndef PERFD_BPF_HTTP_FRAMING_H
#define PERFD_BPF_HTTP_FRAMING_H

#include "framing_syntax.h"

#ifdef __bpf__
#define HTTP_GLOBAL __attribute__((noinline))
#define http_copy(to, bytes, address) bpf_probe_read_user(to, bytes, (const void *)(address))
/* Keeps the compiler from dropping a bound that the verifier needs. */
#define http_opaque(value) asm volatile("" : "+r"(value))
/* If the compiler knew that a word may be unaligned, it would load it byte by byte. */
typedef __u64 __attribute__((may_alias)) http_word;
#else
#define HTTP_GLOBAL static inline
#define http_opaque(value) (void)(value)
typedef __u64 __attribute__((may_alias, aligned(1))) http_word;
/* The includer defines this. It returns 0 if it could copy. */
static long http_copy(void *to, __u32 bytes, __u64 address);
#endif

#define HTTP_STEP_ON (-1) /* a step found no event, and there is more to do */
#define HTTP_ONES 0x0101010101010101ULL
#define HTTP_SCAN_WORDS 16
#define HTTP_SNIFF_BYTES 16

/* `address` is 0 for bytes that cannot be read, as those of sendfile. `continued` says that they
 * are not the first of their system call. */
HTTP_INLINE void http_piece_set(struct http_piece *piece, enum http_motion motion, __u64 address,
                                __u64 bytes, int continued)
{
    piece->address = address;
    piece->left = bytes;
    piece->at = piece->copied = 0;
    piece->motion = motion;
    piece->first = !continued && bytes;
}

/* Says, before the first read is fed, that the server has read from the connection before. If it
 * has not `answered` anything yet, it is still at its first request. */
HTTP_INLINE void http_framing_join(struct http_framing *framing, int answered)
{
    framing->midway = 1;
    if (!answered)
        http_enter(&framing->in, HTTP_ADRIFT);
}

/* Whether no further event can come of the connection. */
HTTP_INLINE int http_framing_done(const struct http_framing *framing)
{
    return framing->in.state == HTTP_IGNORED && framing->requests == framing->answers;
}

/* Of the oldest unanswered request: its final status, or 0 if that has not been sent. */
HTTP_INLINE __u16 http_framing_status(const struct http_framing *framing)
{
    return framing->status >= 200 ? framing->status : 0;
}

/* Whether that request's response has no other end than the connection's. */
HTTP_INLINE int http_framing_ends_by_close(const struct http_framing *framing)
{
    return framing->out.state == HTTP_UNTIL_CLOSE;
}

HTTP_INLINE int http_refill(struct http_piece *piece, __u64 most)
{
    __u64 bytes = piece->left < most ? piece->left : most;

    http_opaque(bytes);
    if (bytes > HTTP_COPY_BYTES || !piece->address || http_copy(piece->copy, bytes, piece->address))
        return 0;
    piece->address += bytes;
    piece->left -= bytes;
    piece->at = 0;
    piece->copied = bytes;
    return 1;
}

/* Whether a read begins with the header of a TLS record: a handshake, or application data. */
HTTP_INLINE int http_is_tls(const struct http_piece *piece)
{
    const __u8 *bytes = piece->copy;

    return piece->copied >= 5 && bytes[1] == 3 && bytes[3] <= 0x48 &&
           ((bytes[0] == 22 && bytes[2] <= 3) || (bytes[0] == 23 && bytes[2] && bytes[2] <= 3));
}

/* Whether it begins with a whole HEADERS frame of HTTP/2, on a stream that a client opened. */
HTTP_INLINE int http_is_frame(const struct http_piece *piece)
{
    const __u8 *bytes = piece->copy;

    return piece->copied >= 9 && !bytes[0] && bytes[1] < 0x40 && (bytes[1] || bytes[2] >= 3) &&
           bytes[3] == 1 && (bytes[4] & ~0x21) == 4 && bytes[5] < 0x80 && bytes[8] & 1;
}

/* A load balancer may put a binary header of the PROXY protocol before the first request. */
HTTP_INLINE void http_skip_proxy_header(struct http_stream *in, const struct http_piece *piece)
{
    if (piece->copied < 16 || !http_same((const char *)piece->copy, "\r\n\r\n\0\r\nQUIT\n", 12))
        return;
    in->length = 16 + (piece->copy[14] << 8 | piece->copy[15]);
    http_enter(in, HTTP_IN_BODY);
}

/* Looks at the start of a read whose protocol is not known. */
HTTP_INLINE int http_sniff(struct http_framing *framing, struct http_piece *piece)
{
    int switched = framing->in.state == HTTP_SWITCHED;
    int event = HTTP_NOTHING;

    if (http_refill(piece, framing->in.state ? HTTP_SNIFF_BYTES : HTTP_COPY_BYTES)) {
        if (switched)
            event = piece->copied >= 4 && http_same((char *)piece->copy, "PRI ", 4) ? HTTP_2 : 0;
        else
            event = http_is_tls(piece) ? HTTP_TLS : http_is_frame(piece) ? HTTP_2 : 0;
    }
    if (!event && !switched) {
        http_skip_proxy_header(&framing->in, piece);
        return HTTP_NOTHING;
    }
    framing->in.state = framing->out.state = HTTP_IGNORED;
    /* The side that speaks first is the client. */
    return framing->accepted || framing->confirmed || !framing->wrote_first ? event : HTTP_NOTHING;
}

HTTP_INLINE int http_begin_call(struct http_framing *framing, struct http_piece *piece)
{
    piece->first = 0;
    if (piece->motion != HTTP_READ) {
        framing->wrote_first = framing->wrote_first || !framing->has_read;
        if (framing->out.state == HTTP_ADRIFT)
            http_enter(&framing->out, HTTP_AT_START);
        return HTTP_NOTHING;
    }
    framing->has_read = 1;
    if (framing->restart) {
        framing->restart = 0;
        if (framing->in.state <= HTTP_ADRIFT)
            http_enter(&framing->in, HTTP_AT_START);
    }
    __u8 state = framing->in.state;

    if (state == HTTP_SWITCHED || (!framing->confirmed && framing->requests == framing->answers &&
                                   (state == HTTP_AT_START || state == HTTP_ADRIFT)))
        return http_sniff(framing, piece);
    return HTTP_NOTHING;
}

HTTP_INLINE int http_skip_body(struct http_framing *framing, struct http_piece *piece,
                               struct http_stream *stream)
{
    __u64 copied = piece->copied - piece->at;
    __u64 length = stream->length;

    if (copied > length)
        copied = length;
    piece->at += copied;
    length -= copied;

    __u64 uncopied = piece->left < length ? piece->left : length;

    piece->left -= uncopied;
    if (piece->address)
        piece->address += uncopied;
    stream->length = length - uncopied;
    if (stream->length)
        return HTTP_NOTHING;
    return stream->state == HTTP_IN_BODY ? http_end_message(framing, piece)
                                         : http_enter(stream, HTTP_AT_CHUNK_END);
}

/* The eight bytes at `at`, some of which may be past those copied. The first is the lowest, as
 * both architectures are little-endian. */
HTTP_INLINE __u64 http_word_at(const struct http_piece *piece, __u64 at)
{
    http_opaque(at);
    return *(const http_word *)&piece->copy[at % HTTP_COPY_BYTES];
}

/* Sets the top bit of the word's first byte that is below `limit`, and of none before it. */
HTTP_INLINE __u64 http_below(__u64 word, __u8 limit)
{
    return (word - HTTP_ONES * limit) & ~word & HTTP_ONES << 7;
}

HTTP_INLINE __u64 http_equal(__u64 word, __u8 byte)
{
    return http_below(word ^ HTTP_ONES * byte, 1);
}

/* How many bytes come before the first that was found: 8 if none was. */
HTTP_INLINE __u64 http_before(__u64 found)
{
    return (((found - 1) & ~found) >> 7 & HTTP_ONES) * HTTP_ONES >> 56;
}

/* Moves towards the end of a line. */
HTTP_INLINE int http_skip_line(struct http_piece *piece, struct http_stream *stream)
{
    __u64 at = piece->at;
    __u64 copied = piece->copied;

    for (int i = 0; i < HTTP_SCAN_WORDS && at < copied; i++, at += sizeof(__u64)) {
        __u64 found = http_equal(http_word_at(piece, at), '\n');

        if (!found)
            continue;
        at += http_before(found) + 1;
        if (at > copied)
            break;
        piece->at = at;
        return http_end_line(stream);
    }
    piece->at = at < copied ? at : copied;
    return HTTP_NOTHING;
}

/* Takes up to eight copied bytes at once, where they are the usual ones. It leaves the stream as
 * taking them one by one would, in less time. */
HTTP_INLINE void http_take_word(struct http_framing *framing, struct http_piece *piece,
                                struct http_stream *stream)
{
    __u64 word = http_word_at(piece, piece->at);
    __u64 text = __builtin_bswap64(word);
    __u64 lower = text | HTTP_ONES * 0x20;
    __u64 kept = framing->text_bytes;
    __u64 taken = sizeof(word);

    switch (stream->state) {
    case HTTP_AT_FIELD:
        if ((__u8)word <= '\r')
            return;
        if (lower >> 8 == HTTP_WORD(0, 'c', 'o', 'n', 't', 'e', 'n', 't') && !stream->in_trailer) {
            stream->state = HTTP_IN_NAME;
            stream->matched = HTTP_NAME_LENGTH + 7;
            piece->at += 7;
        } else if (lower != HTTP_WORD('t', 'r', 'a', 'n', 's', 'f', 'e', 'r')) {
            http_enter(stream, HTTP_IN_LINE);
        }
        return;
    case HTTP_IN_NAME:
        if (stream->matched != HTTP_NAME_LENGTH + 7 ||
            (text | 0x00202020202020ULL << 8) != HTTP_WORD('-', 'l', 'e', 'n', 'g', 't', 'h', ':'))
            return;
        stream->length = 0;
        http_enter(stream, HTTP_IN_LENGTH);
        break;
    case HTTP_IN_PATH:
    case HTTP_IN_QUERY:
        taken = http_before(http_below(word, '$') | http_equal(word, '?') | http_equal(word, 0x7f));
        if (stream->state == HTTP_IN_QUERY)
            break;
        if (kept >= HTTP_TEXT_MAX - sizeof(word) || !taken)
            return;
        *(http_word *)&framing->text[kept] = word & ~0ULL >> (64 - 8 * taken);
        framing->text_bytes = kept + taken;
        break;
    case HTTP_IN_VERSION:
        if (stream->matched || (__u8)word == ' ')
            return;
        stream->recent = text;
        http_enter(stream, HTTP_AT_LINE_END);
        break;
    case HTTP_IN_STATUS:
        if (stream->matched != 1 || (text & ~0x100ULL) != (HTTP_VERSION_1_0 << 8 | ' '))
            return;
        stream->matched = 9;
        break;
    default:
        return;
    }
    piece->at += taken;
}

HTTP_INLINE int http_end_piece(struct http_framing *framing, const struct http_piece *piece)
{
    if (piece->motion != HTTP_READ || framing->announced || framing->in.state == HTTP_AT_START ||
        framing->in.state > HTTP_AT_LINE_END)
        return HTTP_NOTHING;
    framing->announced = 1;
    return HTTP_BEGINNING;
}

/* Takes a byte, or a run of bytes that say nothing. The piece is not used up. */
HTTP_INLINE int http_advance(struct http_framing *framing, struct http_piece *piece)
{
    int reading = piece->motion == HTTP_READ;
    struct http_stream *stream = reading ? &framing->in : &framing->out;
    __u8 state = stream->state;

    if (state >= HTTP_UNTIL_CLOSE) {
        http_skip_piece(piece);
        return HTTP_NOTHING;
    }
    if (state == HTTP_IN_BODY || state == HTTP_IN_CHUNK)
        return http_skip_body(framing, piece, stream);
    if (piece->at >= piece->copied && !http_refill(piece, HTTP_COPY_BYTES))
        return http_lose_track(framing, piece);
    if (piece->at + sizeof(__u64) < piece->copied) {
        http_take_word(framing, piece, stream);
        state = stream->state;
    }
    if (state == HTTP_IN_LINE || state == HTTP_IN_CHUNK_LINE || state == HTTP_IN_PROXY_LINE)
        return http_skip_line(piece, stream);

    __u8 byte = piece->copy[piece->at++ % HTTP_COPY_BYTES];

    if (state <= HTTP_IN_STATUS)
        return reading ? http_request_byte(framing, piece, byte)
                       : http_status_byte(framing, piece, byte);
    return state < HTTP_IN_LINE ? http_field_byte(framing, piece, stream, byte)
                                : http_chunk_byte(framing, piece, stream, byte);
}

/* Returns an event, HTTP_NOTHING at the end of the piece, or HTTP_STEP_ON. */
HTTP_GLOBAL int http_framing_step(struct http_framing *framing, struct http_piece *piece)
{
    int event;

    if (!framing || !piece)
        return HTTP_NOTHING;
    if (piece->motion == HTTP_WRITTEN && framing->dropping) {
        framing->dropping = framing->requests - framing->answers > 1;
        return http_settle(framing, piece, HTTP_DROPPED);
    }
    if (piece->first)
        event = http_begin_call(framing, piece);
    else if (piece->at < piece->copied || piece->left)
        event = http_advance(framing, piece);
    else
        return http_end_piece(framing, piece);
    return event ? event : HTTP_STEP_ON;
}

struct http_run {
    struct http_framing *framing;
    struct http_piece *piece;
    long event;
};

static long http_run_step(__u32 index, void *context)
{
    struct http_run *run = context;

    /* A piece that would hold up its thread for too long is left unread. */
    if (index == HTTP_STEPS_MAX)
        http_lose_track(run->framing, run->piece);
    int event = http_framing_step(run->framing, run->piece);

    if (event == HTTP_STEP_ON)
        return 0;
    run->event = event;
    return 1;
}

/* Returns the piece's next event. */
HTTP_GLOBAL int http_framing_next(struct http_framing *framing, struct http_piece *piece)
{
    struct http_run run = {framing, piece, HTTP_NOTHING};

    if (!framing || !piece)
        return HTTP_NOTHING;
#ifdef __bpf__
    bpf_loop(HTTP_STEPS_MAX + 1, http_run_step, &run, 0);
#else
    for (__u32 index = 0; index <= HTTP_STEPS_MAX && !http_run_step(index, &run); index++)
        continue;
#endif
    return (int)run.event;
}

#endif
