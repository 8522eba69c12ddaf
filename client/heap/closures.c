#include "heap/closures.h"

uint64_t heap_closure_words(struct heap_reader *reader, const struct ghc_way *way, uint64_t closure)
{
    struct ghc_info info = heap_closure_info(reader, closure);
    uint64_t fields[GHC_SIZING_FIELDS];

    for (size_t i = 0; i < GHC_SIZING_FIELDS; i++)
        fields[i] = heap_word(reader, (closure & ~GHC_POINTER_TAG) + way->header + i * GHC_WORD);
    return ghc_closure_words(way, &info, fields);
}

uint64_t heap_constructor_text(struct heap_reader *reader, const struct ghc_way *way, uint64_t code)
{
    uint32_t type = heap_info(reader, code).type;
    int32_t offset;

    /* Profiling adds as much to an info table as to a header. */
    if (type < GHC_CONSTR || type > GHC_CONSTR_NOCAF ||
        !heap_read(reader, code - sizeof(struct ghc_info) - way->header, &offset, sizeof(offset)))
        return 0;
    return code + offset;
}

bool heap_constructor_name(struct heap_reader *reader, const struct ghc_way *way, uint64_t code,
                           char *name, size_t size)
{
    uint64_t text = heap_constructor_text(reader, way, code);

    /* What is in the heap is the program's data. */
    for (size_t i = 0; text && i < size && !heap_holds(reader, text + i); i++) {
        if (!heap_read(reader, text + i, name + i, 1))
            return false;
        if (!name[i])
            return i > 0;
    }
    return false;
}
