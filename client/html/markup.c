#include <stdlib.h>
#include <string.h>

#include "html/parts.h"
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

void markup_number(FILE *out, double value, const char *text)
{
    fputs("<td class=\"number\"", out);
    if (!isnan(value))
        fprintf(out, " data-value=\"%.15g\"", value);
    fputc('>', out);
    markup_text(out, isnan(value) ? UNITS_MISSING : text);
    fputs("</td>", out);
}

void markup_amount(FILE *out, struct number amount, const char *unit)
{
    markup_number(out, number_get(amount), units_amount(number_get(amount), unit).text);
}

void markup_count(FILE *out, struct number count)
{
    markup_number(out, number_get(count), units_number(count).text);
}
