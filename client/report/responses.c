#include "report/responses.h"

#include <string.h>

int responses_class(const char *name)
{
    if (name[0] < '1' || name[0] > '9' || strlen(name) != 3)
        return 0;
    return strspn(name, "0123456789") == 3 || strcmp(name + 1, "xx") == 0 ? name[0] - '0' : 0;
}

const char *responses_class_name(int digit)
{
    static const char *const names[RESPONSES_CLASSES] = {"",    "1xx", "2xx", "3xx", "4xx",
                                                         "5xx", "6xx", "7xx", "8xx", "9xx"};

    return names[digit];
}

int64_t responses_count(const struct named_numbers *statuses, int digit)
{
    struct number sum = {0};

    list_each(status, statuses)
        if (!digit || responses_class(status->name) == digit)
            number_add(&sum, status->value);
    return number_or_zero(sum);
}

static struct named_number *obtain(struct region *region, struct named_numbers *sum,
                                   const char *name)
{
    struct named_number *entry = list_find(sum, name);
    size_t at = sum->count;

    if (entry)
        return entry;
    entry = REGION_NEW(region, struct named_number, .name = region_format(region, "%s", name));
    list_add(region, sum, entry);
    for (; at > 0 && strcmp(sum->items[at - 1]->name, name) > 0; at--)
        sum->items[at] = sum->items[at - 1];
    return sum->items[at] = entry;
}

void responses_add(struct region *region, struct named_numbers *sum,
                   const struct named_numbers *part, bool by_class)
{
    list_each(status, part) {
        const char *folded = responses_class_name(responses_class(status->name));

        number_add(&obtain(region, sum, by_class ? folded : status->name)->value, status->value);
        sum->present = true;
    }
}

struct named_numbers responses_sum(struct region *region, const struct rows *rows, size_t most,
                                   bool *by_class)
{
    struct named_numbers statuses = {0}, classes = {0};

    list_each(row, rows)
        responses_add(region, &statuses, &row->statuses, false);
    responses_add(region, &classes, &statuses, true);
    *by_class = statuses.count > most;
    return *by_class ? classes : statuses;
}
