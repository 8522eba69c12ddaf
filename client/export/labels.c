#include "export/labels.h"

#include <string.h>

#include "report/health.h"
#include "support/text.h"

const char *labels_escape(struct region *region, const char *text)
{
    /* A byte becomes at most \\x1b. */
    char *value = region_allocate(region, strlen(text) * 5 + 1), *end = value;
    char *rest = region_format(region, "%s", text);

    while (rest) {
        const char *line = text_escape_in(region, strsep(&rest, "\n"));

        for (const char *letter = line; *letter; letter++) {
            if (*letter == '\\' || *letter == '"')
                *end++ = '\\';
            *end++ = *letter;
        }
        if (rest)
            end = stpcpy(end, "\\n");
    }
    return value;
}

/* A value that is in `taken` gains " (2)", " (3)" and so on, since Prometheus refuses a series that
 * comes twice. The result is added to `taken`. */
static const char *unique_label(struct region *region, struct strings *taken, const char *text)
{
    const char *plain = labels_escape(region, text), *value = plain;

    for (int number = 2; list_find(taken, value); number++)
        value = region_format(region, "%s (%d)", plain, number);
    return list_obtain(region, taken, value)->text;
}

static const char *tag_labels(struct region *region, const char *labels, struct strings *taken,
                              const char *tag)
{
    return region_format(region, "%s,tag=\"%s\"", labels, unique_label(region, taken, tag));
}

/* A tag may have open windows before any has closed, and so be in only one of the two lists. */
static void label_tags(struct metrics_page *page, const struct service_figures *service,
                       const char *labels)
{
    static const struct open_tag none = {.count.kind = NUMBER_WHOLE};
    struct region *region = page->region;
    struct strings taken = {0};
    struct named_texts by_tag = {0};

    list_each(tag, &service->tags) {
        const char *own = tag_labels(region, labels, &taken, tag->tag);

        list_obtain(region, &by_tag, tag->tag)->text = own;
        LIST_ADD_NEW(region, &page->tags, own, .tag = tag);
        if (tag->metrics.count && health_knows_open(&service->health) &&
            !list_find(&service->health.open, tag->tag))
            LIST_ADD_NEW(region, &page->open, own, .open = &none);
    }
    list_each(open, &service->health.open) {
        const struct named_text *known = list_find(&by_tag, open->tag);

        LIST_ADD_NEW(region, &page->open,
                     known ? known->text : tag_labels(region, labels, &taken, open->tag),
                     .open = open);
    }
}

void labels_assign(struct metrics_page *page, const struct services *reply)
{
    struct region *region = page->region;
    struct strings names = {0};

    list_each(service, &reply->services) {
        const char *labels =
            region_format(region, "service=\"%s\"", unique_label(region, &names, service->name));

        LIST_ADD_NEW(region, &page->services, labels, .service = service);
        label_tags(page, service, labels);
    }
}
