/*
 * In the threaded runtime, timers and descriptors are the work of Haskell threads: the timer
 * manager and the I/O managers. They, and the threads that wait for them, are known by the
 * exception handlers that GHC.Event leaves on their stacks. Such a handler holds the manager's
 * fields, so it has a certain shape. Names would not do: BPF cannot read a page that the program
 * has never touched.
 */
#pragma once

#include "stacks.h"
#include "targets.h"

#define GHC_FUN 8
#define GHC_CATCH_FRAME 34
#define GHC_STOP_FRAME 36
#define GHC_TAG_MASK 7ULL
#define GHC_FRAME_SIZE_MASK 63
#define GHC_MVAR_FRAME_BYTES 16
#define GHC_LAST_CALLBACK_TABLE 31 /* an I/O manager has an array of them, from 0 */
#define MANAGER_STACK_WORDS 32     /* from the bottom; a manager's handler is among them */

enum ghc_role {
    ROLE_UNKNOWN,
    ROLE_ORDINARY,
    ROLE_TIMER_MANAGER,
    ROLE_IO_MANAGER,
};

/* What lies before the code that a closure or a frame points to. */
struct ghc_info {
    __u32 pointers; /* of a frame: its layout */
    __u32 words;    /* those that follow the pointers */
    __u32 type;
};

static __always_inline bool ghc_read_info(__u64 code, struct ghc_info *info)
{
    return bpf_probe_read_user(info, sizeof(*info), (void *)(code - 16)) == 0;
}

/* Gives the shape of a closure, and where its words are that are not pointers; or 0. */
static __always_inline __u64 ghc_read_shape(__u64 closure, __u64 header, struct ghc_info *shape)
{
    __u64 code;

    closure &= ~GHC_TAG_MASK;
    if (!read_word(closure, &code) || !ghc_read_info(code, shape))
        return 0;
    return closure + header + 8ULL * shape->pointers;
}

/* Every manager has an eventfd with which others wake it, and that is the first of those words. */
__noinline int ghc_holds_eventfd(__u64 words)
{
    struct file *file;
    __u64 name;
    __u32 fd;

    if (bpf_probe_read_user(&fd, sizeof(fd), (void *)words))
        return false;
    file = file_of_descriptor(fd);
    bpf_probe_read_kernel(&name, sizeof(name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
    return name == 0x6466746e6576655b; /* "[eventfd" */
}

/* The frame of putMVar is longer: it has the value where others have their caller's frame. */
static __always_inline bool ghc_waits_to_put(__u64 sp)
{
    struct ghc_info info;
    __u64 code;

    return read_word(sp, &code) && ghc_read_info(code, &info) &&
           8 + 8 * (info.pointers & GHC_FRAME_SIZE_MASK) > GHC_MVAR_FRAME_BYTES;
}

/*
 * The meter of a wait on an MVar. threadDelay and threadWaitRead take theirs directly under a
 * handler that cancels the registration.
 */
static __always_inline __u32 ghc_mvar_cause(__u64 sp, __u64 header, struct ghc_thread *thread)
{
    __u64 frame = sp + GHC_MVAR_FRAME_BYTES, word, words, fields[3];
    struct ghc_info info;

    if (!read_word(frame, &word))
        return METER_BLOCKED_OTHER;
    if (word == thread->plain_frame)
        return METER_BLOCKED_MVAR;
    if (ghc_waits_to_put(sp))
        return METER_BLOCKED_MVAR;
    if (!ghc_read_info(word, &info))
        return METER_BLOCKED_OTHER;
    if (info.type != GHC_CATCH_FRAME) {
        thread->plain_frame = word;
        return METER_BLOCKED_MVAR;
    }
    read_word(frame + 8ULL * (info.pointers & GHC_FRAME_SIZE_MASK), &word);
    words = ghc_read_shape(word, header, &info);
    if (!words)
        return METER_BLOCKED_OTHER;
    if (info.type != GHC_FUN)
        return METER_BLOCKED_MVAR;
    /* The queue, a flag, the eventfd and the timer's key, which GHC 8.10 keeps in a box. */
    if (info.pointers + info.words == 4 && (info.words == 1 || info.words == 2) &&
        ghc_holds_eventfd(words))
        return METER_BLOCKED_DELAY;
    /* The bounds of the array, the descriptor and its key. */
    if (info.words == 4 && !bpf_probe_read_user(fields, sizeof(fields), (void *)words) &&
        fields[0] == 0 && fields[1] == GHC_LAST_CALLBACK_TABLE) {
        thread->wait.descriptor = (__u32)fields[2] + 1;
        return METER_BLOCKED_IO;
    }
    return METER_BLOCKED_MVAR;
}

/* The code of the transaction in which a thread waits, or 0. */
static __always_inline __u64 ghc_transaction_code(__u64 sp, __u64 header)
{
    __u64 closure, code;

    read_word(sp + header, &closure);
    read_word(closure & ~GHC_TAG_MASK, &code);
    return code;
}

/* A manager's loop runs under a handler that closes its descriptors. */
__noinline int ghc_handler_role(__u64 handler, __u64 header)
{
    struct ghc_info shape;
    __u64 words = ghc_read_shape(handler, header, &shape);

    if (!words || shape.type != GHC_FUN || (shape.pointers != 5 && shape.pointers != 6) ||
        (shape.words != 2 && shape.words != 3) || !ghc_holds_eventfd(words))
        return ROLE_ORDINARY;
    return shape.pointers == 5 ? ROLE_TIMER_MANAGER : ROLE_IO_MANAGER;
}

/*
 * Of a thread that is running, and of whose stack only the bottom is therefore certain. The stop
 * frame is there, and above it the handler that forkIO adds. The record's text is overwritten.
 */
__noinline int ghc_read_role(struct os_thread *os, __u64 stack, __u64 header)
{
    __u64 *words, catch_code, bottom, size;
    struct ghc_chunk chunk;
    struct ghc_info info;

    if (!os || bpf_probe_read_user(&chunk, sizeof(chunk), (void *)(stack + header)))
        return ROLE_UNKNOWN;
    words = &os->values[METER_MAX];
    bottom = stack + header + sizeof(chunk) + 8ULL * chunk.words;

    read_word(bottom - header, &catch_code);
    if (!ghc_read_info(catch_code, &info) || info.type != GHC_STOP_FRAME)
        return ROLE_UNKNOWN;

    /* In older GHCs the frame also says whether exceptions were masked, which is no address. */
    read_word(bottom - 2 * header - 8, &catch_code);
    if (!ghc_read_info(catch_code, &info) || info.type != GHC_CATCH_FRAME)
        read_word(bottom - 2 * header - 16, &catch_code);
    if (!ghc_read_info(catch_code, &info) || info.type != GHC_CATCH_FRAME ||
        !read_words(words, MANAGER_STACK_WORDS, bottom - 8, 0))
        return ROLE_ORDINARY;
    size = info.pointers & GHC_FRAME_SIZE_MASK;
    for (__u32 i = 0; i < MANAGER_STACK_WORDS; i++) {
        int role = words[i] == catch_code ? ghc_handler_role(words[i + size], header) : 0;

        if (role > ROLE_ORDINARY)
            return role;
    }
    return ROLE_ORDINARY;
}
