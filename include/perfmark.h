/* SPDX-License-Identifier: MIT */
/*
 * Markers for perfctl, for C and C++. Nothing needs linking.
 *
 *     perfmark_start("parse");  ...  perfmark_end("parse");    a window on this thread
 *     perfmark_point("cache miss");                            counted
 *     perfmark_label("worker");                                names this thread in reports
 *
 * A marker is a USDT probe of the provider "perfmark" whose one argument is the text, so it
 * survives strip and inlining, and bpftrace and perf list it too. Untraced, it is a load and a
 * no-op. The text is read during the call and need not outlive it. A null text is ignored.
 *
 * With PERFMARK_DISABLE defined, and on targets that perfd cannot trace, markers are empty.
 */
#ifndef PERFMARK_H
#define PERFMARK_H

#ifndef PERFMARK_LINKAGE
#if defined(__GNUC__)
#define PERFMARK_LINKAGE static __inline__ __attribute__((always_inline, unused))
#else
#define PERFMARK_LINKAGE static inline
#endif
#endif

#if !defined(PERFMARK_DISABLE) && defined(__GNUC__) && defined(__linux__) && defined(__LP64__) &&  \
    (defined(__x86_64__) || defined(__aarch64__))

#ifdef __cplusplus
#define PERFMARK_ADDRESS_(text) reinterpret_cast<unsigned long>(text)
#else
#define PERFMARK_ADDRESS_(text) ((unsigned long)(text))
#endif

/* The text is always in the first argument register: perfd refuses a note that says otherwise. */
#ifdef __x86_64__
#define PERFMARK_REGISTER_ "rdi"
#define PERFMARK_ARGUMENT_ "8@%%rdi"
/* A 1-byte nop, which every kernel emulates, then a 10-byte one, which new kernels patch. */
#define PERFMARK_NOP_ ".byte 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
#else
#define PERFMARK_REGISTER_ "x0"
#define PERFMARK_ARGUMENT_ "8@x0"
#define PERFMARK_NOP_ "nop"
#endif

/*
 * BPF cannot fault a page in, so the text is touched first. Only a text that starts in the last
 * 256 bytes of a page is followed into the next one.
 */
static __inline__ __attribute__((always_inline, unused)) void perfmark_touch_(const char *text)
{
    const volatile char *byte = text;
    char seen = *byte;

    if (__builtin_expect((PERFMARK_ADDRESS_(text) & 4095) >= 4096 - 256, 0)) {
        while (seen && (PERFMARK_ADDRESS_(byte) & 4095))
            seen = *++byte;
    }
}

/* The note's "?" flag joins the enclosing section group, so it goes when C++ drops a duplicate. */
#define PERFMARK_PROBE_(name, text)                                                                \
    do {                                                                                           \
        if (text) {                                                                                \
            perfmark_touch_(text);                                                                 \
            {                                                                                      \
                register const char *perfmark_text_ __asm__(PERFMARK_REGISTER_) = (text);          \
                __asm__ __volatile__(                                                              \
                    "771: " PERFMARK_NOP_ "\n"                                                     \
                    ".pushsection .note.stapsdt, \"?\", \"note\"\n"                                \
                    ".balign 4\n"                                                                  \
                    ".4byte 8, 773f - 772f, 3\n"                                                   \
                    ".asciz \"stapsdt\"\n"                                                         \
                    "772: .8byte 771b, _.stapsdt.base, 0\n"                                        \
                    ".asciz \"perfmark\", \"" name "\", \"" PERFMARK_ARGUMENT_ "\"\n"              \
                    "773: .balign 4\n"                                                             \
                    ".popsection\n"                                                                \
                    ".ifndef _.stapsdt.base\n"                                                     \
                    ".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n"    \
                    ".weak _.stapsdt.base\n"                                                       \
                    ".hidden _.stapsdt.base\n"                                                     \
                    "_.stapsdt.base: .byte 0\n"                                                    \
                    ".size _.stapsdt.base, 1\n"                                                    \
                    ".popsection\n"                                                                \
                    ".endif\n"                                                                     \
                    :                                                                              \
                    : "r"(perfmark_text_)                                                          \
                    : "memory");                                                                   \
            }                                                                                      \
        }                                                                                          \
    } while (0)

#else
#define PERFMARK_PROBE_(name, text) ((void)(text))
#endif

PERFMARK_LINKAGE void perfmark_start(const char *tag)
{
    PERFMARK_PROBE_("start", tag);
}

PERFMARK_LINKAGE void perfmark_end(const char *tag)
{
    PERFMARK_PROBE_("end", tag);
}

PERFMARK_LINKAGE void perfmark_point(const char *tag)
{
    PERFMARK_PROBE_("point", tag);
}

PERFMARK_LINKAGE void perfmark_label(const char *thread_label)
{
    PERFMARK_PROBE_("label", thread_label);
}

#endif
