#include "support/config_line.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Where in `KEY = "VALUE"` a byte stands. Only a quote that begins the value is special. */
struct place {
    enum {
        IN_KEY,
        BEFORE_VALUE,
        IN_QUOTES,
        IN_VALUE
    } part;
    int quote;
};

static void advance(struct place *place, int byte)
{
    if (place->part == IN_KEY && (byte == '=' || byte == ':')) {
        place->part = BEFORE_VALUE;
    } else if (place->part == BEFORE_VALUE && !isblank(byte)) {
        place->part = byte == '"' || byte == '\'' ? IN_QUOTES : IN_VALUE;
        place->quote = byte;
    } else if (place->part == IN_QUOTES && byte == place->quote) {
        place->part = IN_VALUE;
    }
}

/* Returns EOF at the end of the line too. */
static int next_byte(FILE *file)
{
    int byte = getc(file);

    if (byte == '\r') {
        byte = getc(file);
        if (byte != '\n')
            ungetc(byte, file);
        return EOF;
    }
    return byte == '\n' ? EOF : byte;
}

static bool ends_with(const char *line, size_t length, const char *end)
{
    return length >= strlen(end) && memcmp(line + length - strlen(end), end, strlen(end)) == 0;
}

const char *config_line_read(FILE *file, char line[CONFIG_LINE_MAX])
{
    struct place place = {IN_KEY, 0};
    bool in_comment = false;
    size_t length = 0;

    for (int byte = next_byte(file); byte != EOF; byte = next_byte(file)) {
        if (byte == '\0')
            return "this is UTF-16 or not text at all; save the file as UTF-8";
        if ((byte == '#' || byte == ';') && place.part != IN_QUOTES &&
            (length == 0 || isblank((unsigned char)line[length - 1])))
            in_comment = true;
        if (in_comment || (length == 0 && isblank(byte)))
            continue;
        if (iscntrl(byte) && byte != '\t')
            return "the line holds a control character";
        if (length + 1 == CONFIG_LINE_MAX)
            return "the line is longer than 4,095 bytes";
        line[length++] = (char)byte;
        advance(&place, byte);
        if (length == strlen(BYTE_ORDER_MARK) && ends_with(line, length, BYTE_ORDER_MARK))
            length = 0;
        if (place.part != IN_QUOTES && ends_with(line, length, NO_BREAK_SPACE))
            return "the line holds a no-break space; replace it with a plain one";
    }
    line[length] = '\0';
    return NULL;
}
