#include <stdlib.h>
#include <string.h>

#include "html/parts.h"
#include "support/field.h"
#include "support/text.h"

void markup_text(FILE *out, const char *text)
{
    char *escaped = text_escape(text);

    for (const char *letter = escaped; *letter; letter++)
        if (strchr("<>&\"'", *letter))
            fprintf(out, "&#%d;", *letter);
        else
            fputc(*letter, out);
    free(escaped);
}

void markup_element(FILE *out, const char *element, const char *text)
{
    fprintf(out, "<%s>", element);
    markup_text(out, text);
    fprintf(out, "</%s>", element);
}

void markup_table(FILE *out, const char *id)
{
    fputs("<div class=\"scroll\"><table", out);
    if (id)
        fprintf(out, " id=\"%s\"", id);
    fputs("><thead><tr>", out);
}

void markup_heading(FILE *out, const char *group, const char *title, bool numeric)
{
    fprintf(out, "<th scope=\"col\"%s>", numeric ? " class=\"number\"" : "");
    if (group) {
        markup_element(out, "small", group);
        fputc(' ', out);
    }
    markup_text(out, title);
    fputs("</th>", out);
}

void markup_body(FILE *out)
{
    fputs("</tr></thead><tbody>\n", out);
}

void markup_end(FILE *out)
{
    fputs("</tbody></table></div>\n", out);
}

void markup_number(FILE *out, const json_t *value, const char *text)
{
    fputs("<td class=\"number\"", out);
    if (json_is_number(value))
        fprintf(out, " data-value=\"%.15g\"", json_number_value(value));
    fputc('>', out);
    markup_text(out, json_is_number(value) ? text : UNITS_MISSING);
    fputs("</td>", out);
}

void markup_amount(FILE *out, const json_t *owner, const char *key, const char *unit)
{
    const json_t *value = json_object_get(owner, key);

    markup_number(out, value, units_value(value, unit).text);
}

void markup_count(FILE *out, const json_t *owner, const char *key)
{
    markup_number(out, json_object_get(owner, key), units_exact(field_integer(owner, key)).text);
}
