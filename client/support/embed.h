/* Makes a file of the source tree a string constant. The Makefile lists the file among the
 * object's prerequisites, as the compiler does not. */
#pragma once

#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(*-parentheses) */
