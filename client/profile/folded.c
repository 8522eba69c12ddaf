/* Folded stacks: "outer;inner;leaf COUNT", the input of many flame graph tools. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "profile/writers.h"

struct line {
    char *stack;
    uint64_t count;
};

/* Readers take "name 12 34" for a stack with two counts, as in a comparison of two profiles. */
static void join_final_number(char *stack)
{
    char *blank = strrchr(stack, ' ');

    if (blank && !blank[1 + strspn(blank + 1, "0123456789.")])
        *blank = '_';
}

static char *spell_stack(const struct profile *profile, uint32_t stack)
{
    size_t size = 0;
    char *text;

    for (uint32_t node = stack; node != SET_NONE; node = node_at(profile, node)->caller)
        size += strlen(function_at(profile, node_function(profile, node))->name) + 1;
    text = memory_allocate(size);
    for (uint32_t node = stack; node != SET_NONE; node = node_at(profile, node)->caller) {
        const char *name = function_at(profile, node_function(profile, node))->name;

        text[--size] = node == stack ? '\0' : ';';
        for (size_t i = strlen(name); i-- > 0;)
            text[--size] = name[i] == ';' ? ':' : name[i];
    }
    join_final_number(text);
    return text;
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(((const struct line *)left)->stack, ((const struct line *)right)->stack);
}

void folded_write(FILE *out, const struct profile *profile, const struct profile_info *info)
{
    struct amount *amounts = profile_by_stack(profile);
    struct line *lines = memory_zeroed(profile->entries.count, sizeof(*lines));
    size_t size = 0;

    for (uint32_t stack = 0; stack < profile->nodes.count; stack++) {
        uint64_t count =
            info->unit == PROFILE_NANOSECONDS ? amounts[stack].samples : amounts[stack].weight;

        if (count)
            lines[size++] = (struct line){spell_stack(profile, stack), count};
    }
    qsort(lines, size, sizeof(*lines), compare_lines);
    for (size_t i = 0; i < size; i++) {
        if (i + 1 < size && compare_lines(&lines[i], &lines[i + 1]) == 0)
            lines[i + 1].count += lines[i].count;
        else
            fprintf(out, "%s %" PRIu64 "\n", lines[i].stack, lines[i].count);
        free(lines[i].stack);
    }
    free(lines);
    free(amounts);
}
