#include "census/formats.h"

#include <stdlib.h>
#include <string.h>

#include "census/holders.h"
#include "census/printers.h"
#include "render/json.h"

#define PAGE_KINDS 500
/* A plot has some twenty bands, and each kind takes a line in each census. */
#define HP_KINDS 1000

enum census_format census_format_of(const char *path, enum census_format otherwise)
{
    const char *extension = path ? strrchr(path, '.') ?: "" : "";

    return !strcasecmp(extension, ".hp")     ? CENSUS_HP
           : !strcasecmp(extension, ".html") ? CENSUS_PAGE
           : !strcasecmp(extension, ".json") ? CENSUS_JSON
           : !strcasecmp(extension, ".txt")  ? CENSUS_TEXT
                                             : otherwise;
}

static void print_json(FILE *out, struct census *census, size_t limit)
{
    struct writer writer = {.drain = render_json_piece, .context = out};

    census_limit(census, limit);
    census_write(&writer, census);
    write_raw(&writer, "\n", 1);
    render_json_piece(out, writer.text, writer.bytes);
    free(writer.text);
}

void census_print(FILE *out, struct census *census, enum census_format format, size_t limit)
{
    if (format == CENSUS_TEXT && census->holders.present)
        census_print_holders_text(out, census, limit ?: CENSUS_CHAINS_SHOWN);
    else if (format == CENSUS_TEXT)
        census_print_text(out, census, limit ?: CENSUS_KINDS_SHOWN);
    else if (format == CENSUS_PAGE)
        census_print_page(out, census, limit ?: PAGE_KINDS);
    else if (format == CENSUS_HP)
        census_print_hp(out, census, limit ?: HP_KINDS);
    else
        print_json(out, census, limit ?: SIZE_MAX);
}
