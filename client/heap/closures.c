#include "heap/closures.h"

uint64_t heap_constructor_text(struct heap_reader *reader, size_t header, uint64_t code)
{
    uint32_t type = heap_info(reader, code).type;
    int32_t offset;

    /* Profiling adds as much to an info table as to a header. */
    if (type < GHC_CONSTR || type > GHC_CONSTR_NOCAF ||
        !heap_read(reader, code - sizeof(struct ghc_info) - header, &offset, sizeof(offset)))
        return 0;
    return code + offset;
}
