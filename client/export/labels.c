#include "export/labels.h"

#include <stdlib.h>
#include <string.h>

#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

char *labels_escape(const char *text)
{
    /* A byte becomes at most \\x1b. */
    char *value = memory_allocate(strlen(text) * 5 + 1), *end = value;
    char *copy = memory_format("%s", text), *rest = copy;

    while (rest) {
        char *line = text_escape(strsep(&rest, "\n"));

        for (const char *letter = line; *letter; letter++) {
            if (*letter == '\\' || *letter == '"')
                *end++ = '\\';
            *end++ = *letter;
        }
        if (rest)
            end = stpcpy(end, "\\n");
        free(line);
    }
    *end = '\0';
    free(copy);
    return value;
}

char *labels_unique(json_t *taken, const char *text)
{
    char *plain = labels_escape(text), *value = memory_format("%s", plain);

    for (int number = 2; field_true(taken, value); number++) {
        free(value);
        value = memory_format("%s (%d)", plain, number);
    }
    json_object_set_new(taken, value, json_true());
    free(plain);
    return value;
}
