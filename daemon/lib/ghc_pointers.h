/* Where GHC's closures, frames and info tables keep pointers. ghc_heap.h has their sizes. */
#pragma once

#include "lib/ghc_heap.h"

/* Closure types beside those of enum ghc_closure. */
enum {
    GHC_IND_STATIC = 28, /* a top-level value that has been entered */
    GHC_FIRST_MVAR = 39,
    GHC_FIRST_MUT_VAR = 47,
    GHC_LAST_MUT_VAR = 48,
    GHC_WEAK = 49,
    GHC_PRIM = 50,
    GHC_MUT_PRIM = 51,
};

/* Words after the header. */
enum {
    GHC_CAF_CODE = 2,   /* what it was before it was entered */
    GHC_WEAK_VALUE = 2, /* the finalizer follows */
};

#define GHC_SMALL_BITMAP_SHIFT 6 /* below are the bits of its size */

/* Whether `srt` of an info table is the offset of the static references, or only says that one
 * precedes the table. */
#ifdef __x86_64__
#define GHC_SRT_IS_INLINE true
#else
#define GHC_SRT_IS_INLINE false
#endif

/* A function's table names a pattern of arguments. The first two have a bitmap in the table. */
#define GHC_ARGUMENTS_LARGE 1
#define GHC_ARGUMENT_PATTERNS 29

/* A bit is set for each word that is no pointer. */
static inline uint64_t ghc_argument_bitmap(uint32_t pattern)
{
    static const uint8_t bitmaps[GHC_ARGUMENT_PATTERNS] = {
        [4] = 1,  0, 1, 1, 1, 3, 15, 255, /* N, P, F, D, L and vectors */
        [12] = 3, 1, 2, 0,                /* NN to PP */
        [16] = 7, 3, 5, 1, 6, 2, 4,  0,   /* NNN to PPP; the rest are all pointers */
    };

    return bitmaps[pattern];
}
