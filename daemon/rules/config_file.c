#include "rules/config_file.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/memory.h"
#include "rules/config_keys.h"

#define BLANKS " \t"

#define CONFIG_LINE_MAX 4096 /* bytes, with the NUL */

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

/*
 * Reads a line that ends in LF, CRLF or CR, and drops its byte order mark, indentation and comment.
 * A comment may have any length. Returns null, or what is wrong with the line.
 */
static const char *read_line(FILE *file, char line[CONFIG_LINE_MAX])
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

static void list_name(char *list, size_t size, const char *name)
{
    size_t length = strlen(list);

    snprintf(list + length, size - length, "%s%s", length ? ", " : "", name);
}

static int leave_section(struct parser *parser)
{
    const struct section *section = parser->section;

    parser->section = NULL;
    return section && section->end ? section->end(parser) : 0;
}

/* `rest` is what follows the section's word in the heading. */
static int begin_section(struct parser *parser, const struct section *section, const char *rest,
                         size_t length)
{
    char name[CONFIG_LINE_MAX];
    size_t blanks = strspn(rest, BLANKS);

    rest += blanks < length ? blanks : length;
    length -= blanks < length ? blanks : length;
    if (length >= 2 && strchr("\"'", rest[0]) && rest[length - 1] == rest[0]) {
        rest++;
        length -= 2;
    }
    snprintf(name, sizeof(name), "%.*s", (int)length, rest);
    parser->section = section;
    parser->section_line = parser->line;
    parser->keys_seen = 0;
    return section->begin ? section->begin(parser, name) : 0;
}

/* inih says nothing of a section without keys, nor of text after a heading. */
static int enter_section(struct parser *parser, const char *heading)
{
    const char *name = heading + 1 + strspn(heading + 1, BLANKS);
    const char *bracket = strchr(name, ']');
    char known[128] = "";
    size_t length;

    if (leave_section(parser) < 0)
        return -EINVAL;
    if (!bracket)
        return config_refuse(parser, "the section heading lacks its ]");
    if (bracket[1 + strspn(bracket + 1, BLANKS)])
        return config_refuse(parser, "text follows the section heading; give it a line of its own");
    for (length = bracket - name; length > 0 && isblank((unsigned char)name[length - 1]);)
        length--;
    for (const struct section *section = config_sections; section->name; section++) {
        size_t word = section->begin ? strcspn(name, BLANKS "]") : length;

        if (strlen(section->name) == word && !strncasecmp(name, section->name, word))
            return begin_section(parser, section, name + word, length - word);
        list_name(known, sizeof(known), section->name);
    }
    return config_refuse(parser, "unknown section [%.*s]; the sections are %s",
                         length < 64 ? (int)length : 64, name, known);
}

static int unquote(struct parser *parser, const char *text, char value[CONFIG_LINE_MAX])
{
    static const char *const curly[] = {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"};
    const char *closing;

    for (size_t i = 0; i < ARRAY_LENGTH(curly); i++) {
        if (strncmp(text, curly[i], strlen(curly[i])) == 0)
            return config_refuse(parser, "the value is in typographic quotes; use \" or '");
    }
    if (text[0] != '"' && text[0] != '\'') {
        snprintf(value, CONFIG_LINE_MAX, "%s", text);
        return 0;
    }
    closing = strchr(text + 1, text[0]);
    if (!closing)
        return config_refuse(parser, "the value lacks its closing %c", text[0]);
    if (closing[1])
        return config_refuse(parser, "text follows the closing %c; quote the whole value", text[0]);
    snprintf(value, CONFIG_LINE_MAX, "%.*s", (int)(closing - text - 1), text + 1);
    return 0;
}

/* Letter case, and _ for -, do not matter. */
static bool is_key(const char *written, const char *name)
{
    while (*name && (*written == '_' ? '-' : tolower((unsigned char)*written)) == *name) {
        written++;
        name++;
    }
    return !*written && !*name;
}

static int set_key(struct parser *parser, const char *name, const char *text)
{
    char value[CONFIG_LINE_MAX] = "";
    char known[FAILURE_MESSAGE_MAX] = "";

    if (!parser->section)
        return config_refuse(parser, "\"%.64s\" comes before any section heading, such as [daemon]",
                             name);
    for (const struct key *key = parser->section->keys; key->name; key++) {
        list_name(known, sizeof(known), key->name);
        if (!is_key(name, key->name))
            continue;
        if (!key->repeats && (parser->keys_seen & 1U << (key - parser->section->keys)))
            return config_refuse(parser, "%s is given twice in this section", key->name);
        parser->keys_seen |= 1U << (key - parser->section->keys);
        if (unquote(parser, text, value) < 0)
            return -EINVAL;
        if (!value[strspn(value, BLANKS)])
            return config_refuse(parser, "%s has no value; quote one that begins with # or ;",
                                 key->name);
        parser->key = key;
        return key->set(parser, value);
    }
    return config_refuse(parser, "unknown key \"%.64s\" in [%s], which takes %s", name,
                         parser->section->name, known);
}

static int on_key(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    return set_key(context, name, value) == 0;
}

static char *on_line_wanted(char *line, int size, void *context)
{
    struct parser *parser = context;
    const char *fault;

    if (size < CONFIG_LINE_MAX)
        config_refuse(parser, "this build of inih cannot read long lines");
    if (parser->failure->code < 0 || feof(parser->file) || ferror(parser->file))
        return NULL;
    parser->line++;
    fault = read_line(parser->file, line);
    if (fault)
        config_refuse(parser, "%s", fault);
    else if (line[0] == '[')
        enter_section(parser, line);
    else if (line[0] && !strpbrk(line, "=:"))
        config_refuse(parser, "expected KEY = VALUE, a [section] or a # comment, not \"%.64s\"",
                      line);
    return parser->failure->code < 0 ? NULL : line;
}

static int parse(struct parser *parser)
{
    int bad_line;

    /* Debian's inih takes its options at run time. Comments are gone before it sees a line. */
    ini_max_line = CONFIG_LINE_MAX;
    ini_allow_multiline = false;
    ini_allow_inline_comments = false;
    bad_line = ini_parse_stream(on_line_wanted, parser, on_key, parser);
    if (ferror(parser->file))
        return failure_set(parser->failure, -EIO, "%s: cannot read it", parser->path);
    if (parser->failure->code == 0 && bad_line != 0) {
        parser->line = bad_line;
        config_refuse(parser, "expected KEY = VALUE, a [section] or a # comment");
    }
    return parser->failure->code ? parser->failure->code : leave_section(parser);
}

static int load_file(struct config *config, const char *path, bool required,
                     struct failure *failure)
{
    struct parser parser = {.path = path, .config = config, .failure = failure};
    struct stat status;
    int result;

    parser.file = fopen(path, "re");
    if (!parser.file && errno == ENOENT && !required)
        return 0;
    if (!parser.file)
        return failure_set(failure, -errno, "%s: %s", path, strerror(errno));
    if (fstat(fileno(parser.file), &status) == 0 && S_ISDIR(status.st_mode))
        result = failure_set(failure, -EISDIR, "%s: %s", path, strerror(EISDIR));
    else
        result = parse(&parser);
    fclose(parser.file);
    return result;
}

static int is_fragment(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');

    return entry->d_name[0] != '.' && suffix && strcasecmp(suffix, ".conf") == 0;
}

static int load_fragments(struct config *config, const char *main_path, struct failure *failure)
{
    const char *slash = strrchr(main_path, '/');
    char directory[PATH_MAX], path[PATH_MAX];
    struct dirent **entries;
    int count, result = 0;

    snprintf(directory, sizeof(directory), "%.*sconf.d", slash ? (int)(slash + 1 - main_path) : 0,
             main_path);
    count = scandir(directory, &entries, is_fragment, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        return failure_set(failure, -errno, "%s: %s", directory, strerror(errno));
    if (count < 0)
        return 0;
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof(path), "%s/%s", directory, entries[i]->d_name);
        if (result == 0)
            result = load_file(config, path, true, failure);
        free(entries[i]);
    }
    free(entries);
    return result;
}

static int complete(struct config *config, const struct config_source *source,
                    struct failure *failure)
{
    struct event_list *events = &config->settings.events;
    struct failure cause;

    if ((source->events || !events->count) &&
        events_parse(source->events ?: EVENTS_DEFAULT, events, &cause))
        return failure_set(failure, -ENOEXEC, "--events: %s", cause.message);
    if (source->ignore_rules)
        config->rule_count = 0;
    else if (source->all)
        config_rule_add(config, "--all");
    for (struct rule *rule = config->rules; rule < config->rules + config->rule_count; rule++) {
        if (!rule->options.events.count)
            rule->options.events = *events;
    }
    return 0;
}

int config_load(struct config *config, const struct config_source *source, struct failure *failure)
{
    struct config *draft = memory_zeroed(1, sizeof(*draft));
    const char *path = source->path ?: CONFIG_DEFAULT_PATH;
    int error;

    failure->code = 0;
    error = load_file(draft, path, source->path != NULL, failure)
                ?: load_fragments(draft, path, failure)
                ?: complete(draft, source, failure);
    if (!error)
        *config = *draft;
    free(draft);
    return error;
}
