#include "lib/ghc_heap.h"

#define SMALL_SIZE_MASK 63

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
        return 1 + (info->layout & SMALL_SIZE_MASK);
    default:
        return 0;
    }
}
