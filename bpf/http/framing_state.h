/* What the framing of HTTP/1.x remembers of a connection, and what it reports. See framing.h. */
#ifndef PERFD_BPF_HTTP_FRAMING_STATE_H
#define PERFD_BPF_HTTP_FRAMING_STATE_H

#include <linux/types.h>

#define HTTP_TEXT_MAX 256    /* of "METHOD /path"; a power of two */
#define HTTP_METHOD_MAX 24   /* the longest registered method has 17 letters */
#define HTTP_COPY_BYTES 512  /* copied from the process at a time; a power of two */
#define HTTP_PIPELINE_MAX 64 /* unanswered requests that are followed, whatever their methods */
#define HTTP_UNANSWERED_MAX (HTTP_PIPELINE_MAX * 128) /* and if at most one of them is a HEAD */
#define HTTP_STEPS_MAX                                                                             \
    (1 << 17) /* between two events of a piece: 1 MB of head, or 20,000 chunks                     \
               */

enum http_motion {
    HTTP_READ,
    HTTP_WRITTEN
};

/* Each HTTP_REQUEST is followed, in order, by HTTP_ANSWERED or _DROPPED, or by the close. */
enum http_event {
    HTTP_NOTHING,   /* the piece is used up */
    HTTP_BEGINNING, /* it ended inside what may be a request line, which began in it */
    HTTP_REQUEST,   /* a request line is whole, and the connection's text names it */
    HTTP_ANSWERED,  /* the response is whole */
    HTTP_DROPPED,   /* the response could not be followed */
    HTTP_GIVEN_UP,  /* too many requests are unanswered: later ones will not be seen */
    HTTP_MISSED,    /* a response shows that a request was not seen */
    HTTP_TLS,
    HTTP_2,
};

enum http_state {
    HTTP_AT_START, /* between messages, or at an unknown point */
    HTTP_IN_METHOD,
    HTTP_AT_TARGET,
    HTTP_IN_SCHEME,
    HTTP_IN_SLASHES,
    HTTP_IN_AUTHORITY,
    HTTP_IN_PATH,
    HTTP_IN_QUERY,
    HTTP_IN_VERSION,
    HTTP_AT_LINE_END, /* the last state of a request line */
    HTTP_IN_PROXY_LINE,
    HTTP_IN_STATUS,
    HTTP_AT_FIELD,
    HTTP_IN_NAME,
    HTTP_IN_LENGTH,
    HTTP_IN_CODING,
    HTTP_IN_LINE, /* the rest of a line that says nothing of the framing */
    HTTP_IN_BODY,
    HTTP_IN_CHUNK_SIZE,
    HTTP_IN_CHUNK_LINE,
    HTTP_IN_CHUNK,
    HTTP_AT_CHUNK_END,
    HTTP_UNTIL_CLOSE,
    HTTP_ADRIFT,   /* ignored: writes until the next call, reads until all requests are answered */
    HTTP_SWITCHED, /* reads: the next one tells whether the new protocol is HTTP/2 */
    HTTP_IGNORED,  /* for good */
};

/* One direction of a connection. */
struct http_stream {
    __u64 length; /* of the body or chunk; what is left of it once it has begun */
    __u64 recent; /* the last bytes of a version or a transfer coding */
    __u8 state;   /* enum http_state */
    __u8 matched; /* how far the state has come: an index or a count of digits */
    __u8 has_length;
    __u8 has_coding;
    __u8 chunked;
    __u8 in_trailer;
};

/* All zero for a connection of which nothing has been seen. One thread may feed it reads while
 * another feeds it writes: `requests` is the reader's to change, and `answers` the writer's. */
struct http_framing {
    struct http_stream in, out;
    __u32 requests;
    __u32 answers;
    __u32 connect; /* one more than the serial of the last CONNECT */
    __u16 status;  /* of the response under way, or 0 */
    __u16 text_bytes;
    __u8 method_bytes;
    __u8 text_cut;
    __u8 accepted;  /* the caller's to set: this is known to be the server's side */
    __u8 confirmed; /* a request has had a response, so the protocol is known */
    __u8 midway;    /* it is known to have been joined after its first bytes */
    __u8 has_read;
    __u8 wrote_first;
    __u8 announced; /* HTTP_BEGINNING was reported for the request line under way */
    __u8 restart;   /* the writer tells the reader that the next read may begin a request */
    __u8 dropping;  /* the unanswered requests are being reported as dropped */
    __u8 heads[HTTP_PIPELINE_MAX]; /* marks the unanswered HEADs: see http_head_mark */
    char text[HTTP_TEXT_MAX];      /* "GET /path", with no NUL */
};

/* The bytes that one system call moved to or from one buffer, and the details of an event. */
struct http_piece {
    __u64 address; /* of the first byte that is not copied yet; 0 if they cannot be read */
    __u64 left;    /* bytes that are not copied yet */
    __u32 at;      /* copy[at..copied) is still to be parsed */
    __u32 copied;
    __u32 request; /* of the event: its serial on the connection */
    __u16 status;  /* of the event */
    __u8 split;    /* of HTTP_REQUEST: it began at the last HTTP_BEGINNING */
    __u8 motion;   /* enum http_motion */
    __u8 first;    /* the next byte is the first of its system call */
    __u8 copy[HTTP_COPY_BYTES + sizeof(__u64)];
};

#endif
