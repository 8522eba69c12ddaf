/* Prints the offsets that a compiler's own headers give. GHC compiles it. */
#include <stddef.h>
#include <stdio.h>

#if __has_include("Rts.h") /* the linter does not know where GHC keeps it */
#include "Rts.h"

#include "DerivedConstants.h"

#if __GLASGOW_HASKELL__ >= 906
#define LABEL_OFFSET offsetof(StgTSO, label)
#else
#define LABEL_OFFSET ((size_t)0)
#endif

int main(void)
{
    printf("{\"layout\": {\"current_tso\": %zu, \"current_nursery\": %zu, \"ret\": %zu, "
           "\"why_blocked\": %zu, \"id\": %zu, \"id_bytes\": %zu, \"alloc_limit\": %zu, "
           "\"label\": %zu, \"array_length\": %zu}, \"flag\": %zu, \"total_allocated\": %d}\n",
           offsetof(StgRegTable, rCurrentTSO), offsetof(StgRegTable, rCurrentNursery),
           offsetof(StgRegTable, rRet), offsetof(StgTSO, why_blocked), offsetof(StgTSO, id),
           sizeof(StgThreadID), offsetof(StgTSO, alloc_limit), LABEL_OFFSET,
           offsetof(StgArrBytes, bytes), offsetof(RTS_FLAGS, TraceFlags.user),
           OFFSET_Capability_total_allocated - OFFSET_Capability_r);
    return 0;
}
#endif
