#include "report/notes.h"

#include <stdlib.h>

#include "lib/memory.h"

void notes_add(struct region *region, struct strings *notes, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    text = memory_vformat(format, arguments);
    va_end(arguments);
    if (!list_find(notes, text))
        list_add(region, notes,
                 REGION_NEW(region, struct string, region_format(region, "%s", text)));
    free(text);
}
