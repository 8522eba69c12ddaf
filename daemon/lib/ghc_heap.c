#include "lib/ghc_heap.h"

#define SMALL_SIZE_MASK 63
#define COMPACT_FIELDS 9

const struct ghc_tso_layout ghc_tso_layouts[] = {
    [GHC_TSO_8_10] = {26, 32, 40, 4, 48, 64, 72, 0, 104},
    [GHC_TSO_9_0] = {26, 32, 40, 8, 52, 64, 72, 0, 104},
    [GHC_TSO_9_6] = {26, 32, 40, 8, 52, 64, 72, 80, 112},
    [GHC_TSO_9_10] = {32, 40, 48, 8, 60, 72, 80, 88, 120},
};

uint64_t ghc_frame_words(const struct ghc_info *info, uint64_t code, uint64_t second,
                         ghc_read_fn *read_code, void *context)
{
    uint64_t size;

    switch (info->type) {
    case GHC_RET_BIG:
        if (!read_code(context, code + (int32_t)info->layout, &size, sizeof(size)))
            return 0;
        return size < UINT32_MAX ? 1 + size : 0;
    case GHC_RET_FUN:
        return second < UINT32_MAX ? 3 + second : 0;
    case GHC_RET_SMALL:
    case GHC_UPDATE_FRAME:
    case GHC_CATCH_FRAME:
    case GHC_UNDERFLOW_FRAME:
    case GHC_STOP_FRAME:
    case GHC_ATOMICALLY_FRAME:
    case GHC_CATCH_RETRY_FRAME:
    case GHC_CATCH_STM_FRAME:
    case GHC_ANNOTATION_FRAME:
        return 1 + (info->layout & SMALL_SIZE_MASK);
    default:
        return 0;
    }
}

uint64_t ghc_closure_words(const struct ghc_way *way, const struct ghc_info *info,
                           const uint64_t fields[GHC_SIZING_FIELDS])
{
    uint64_t header = way->header / GHC_WORD, payload = (uint64_t)info->pointers + info->words;
    uint64_t thunk_header = header + 1; /* with room for the result */

    switch (info->type) {
    case GHC_CONSTR ... GHC_FUN_STATIC - 1:
    case GHC_IND:
    case GHC_BLOCKING_QUEUE ... GHC_TVAR:
    case GHC_LAST_ARRAY + 1 ... GHC_TSO - 1:
        return header + payload;
    case GHC_THUNK ... GHC_THUNK_STATIC - 1:
        return thunk_header + payload;
    case GHC_THUNK_SELECTOR:
        return thunk_header + 1;
    case GHC_BCO:
        return fields[3] >> 32;
    case GHC_AP:
        return thunk_header + 2 + (fields[1] >> 32);
    case GHC_PAP:
        return header + 2 + (fields[0] >> 32);
    case GHC_AP_STACK:
        return thunk_header + 2 + fields[1];
    case GHC_ARR_WORDS:
        return header + 1 + (fields[0] + GHC_WORD - 1) / GHC_WORD;
    case GHC_FIRST_ARRAY ... GHC_LAST_ARRAY:
        return header + 2 + fields[1];
    case GHC_FIRST_SMALL_ARRAY ... GHC_LAST_SMALL_ARRAY:
        return header + 1 + fields[0];
    case GHC_TSO: /* its stack's total size follows, and with -prof its cost centre stack */
        return header + way->tso->bytes / GHC_WORD + 1 + (way->header == GHC_PROFILED_HEADER);
    case GHC_STACK:
        return header + sizeof(struct ghc_stack_head) / GHC_WORD + (uint32_t)fields[0];
    case GHC_TREC_CHUNK:
        return header + GHC_CHUNK_ENTRIES +
               GHC_TRANSACTION_CHUNK_ENTRIES * ghc_transaction_entry_words(way);
    case GHC_COMPACT:
        return header + COMPACT_FIELDS - (way->tso == &ghc_tso_layouts[GHC_TSO_8_10]);
    case GHC_CONTINUATION:
        return header + 3 + fields[2];
    default:
        return 0;
    }
}
