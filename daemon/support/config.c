#include "support/config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "support/config_line.h"
#include "support/memory.h"

#define BLANKS " \t"

struct parser {
    const char *path;
    FILE *file;
    unsigned line;
    const struct section *section;
    struct config config;
    struct failure *failure;
};

struct key {
    const char *name;
    int (*set)(struct parser *parser, const char *value);
};

struct section {
    const char *name;
    const struct key *keys; /* ends with a null name */
};

__attribute__((format(printf, 2, 3))) static int refuse(struct parser *parser, const char *format,
                                                        ...)
{
    char cause[FAILURE_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    return failure_set(parser->failure, -EINVAL, "%s:%u: %s", parser->path, parser->line, cause);
}

static int set_events(struct parser *parser, const char *value)
{
    struct config *config = &parser->config;

    if (config->events_line)
        return refuse(parser, "events is already set on line %u", config->events_line);
    if (strlen(value) >= sizeof(config->events))
        return refuse(parser, "the list of events is longer than %d bytes", CONFIG_EVENTS_MAX - 1);
    snprintf(config->events, sizeof(config->events), "%s", value);
    config->events_line = parser->line;
    return 0;
}

static bool has_prefix(const struct prefixes *prefixes, const char *text)
{
    for (size_t i = 0; i < prefixes->count; i++) {
        if (strcmp(prefixes->text[i], text) == 0)
            return true;
    }
    return false;
}

static int add_prefix(struct parser *parser, struct prefixes *prefixes,
                      const struct prefixes *opposite, const char *value)
{
    if (strlen(value) >= CONFIG_PREFIX_MAX)
        return refuse(parser, "the prefix is longer than %d bytes", CONFIG_PREFIX_MAX - 1);
    if (has_prefix(opposite, value))
        return refuse(parser, "\"%s\" cannot both start and end a window", value);
    if (has_prefix(prefixes, value))
        return 0;
    if (prefixes->count == CONFIG_PREFIXES_MAX)
        return refuse(parser, "more than %d prefixes of one kind", CONFIG_PREFIXES_MAX);
    snprintf(prefixes->text[prefixes->count++], CONFIG_PREFIX_MAX, "%s", value);
    return 0;
}

static int add_start(struct parser *parser, const char *value)
{
    return add_prefix(parser, &parser->config.start_prefixes, &parser->config.end_prefixes, value);
}

static int add_end(struct parser *parser, const char *value)
{
    return add_prefix(parser, &parser->config.end_prefixes, &parser->config.start_prefixes, value);
}

static const struct key daemon_keys[] = {{"events", set_events}, {0}};
static const struct key marker_keys[] = {{"start", add_start}, {"end", add_end}, {0}};
static const struct section sections[] = {{"daemon", daemon_keys}, {"markers", marker_keys}};

static void list_name(char *list, size_t size, const char *name)
{
    size_t length = strlen(list);

    snprintf(list + length, size - length, "%s%s", length ? ", " : "", name);
}

/* inih says nothing of a section without keys, nor of text after a heading. */
static int enter_section(struct parser *parser, const char *heading)
{
    const char *name = heading + 1 + strspn(heading + 1, BLANKS);
    const char *bracket = strchr(name, ']');
    char known[128] = "";
    size_t length;

    if (!bracket)
        return refuse(parser, "the section heading lacks its ]");
    if (bracket[1 + strspn(bracket + 1, BLANKS)])
        return refuse(parser, "text follows the section heading; give it a line of its own");
    for (length = bracket - name; length > 0 && isblank((unsigned char)name[length - 1]);)
        length--;
    for (size_t i = 0; i < ARRAY_LENGTH(sections); i++) {
        if (strlen(sections[i].name) == length && !strncasecmp(name, sections[i].name, length)) {
            parser->section = &sections[i];
            return 0;
        }
        list_name(known, sizeof(known), sections[i].name);
    }
    return refuse(parser, "unknown section [%.*s]; the sections are %s",
                  length < 64 ? (int)length : 64, name, known);
}

static int unquote(struct parser *parser, const char *text, char value[CONFIG_LINE_MAX])
{
    static const char *const curly[] = {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"};
    const char *closing;

    for (size_t i = 0; i < ARRAY_LENGTH(curly); i++) {
        if (strncmp(text, curly[i], strlen(curly[i])) == 0)
            return refuse(parser, "the value is in typographic quotes; use \" or '");
    }
    if (text[0] != '"' && text[0] != '\'') {
        snprintf(value, CONFIG_LINE_MAX, "%s", text);
        return 0;
    }
    closing = strchr(text + 1, text[0]);
    if (!closing)
        return refuse(parser, "the value lacks its closing %c", text[0]);
    if (closing[1])
        return refuse(parser, "text follows the closing %c; quote the whole value", text[0]);
    snprintf(value, CONFIG_LINE_MAX, "%.*s", (int)(closing - text - 1), text + 1);
    return 0;
}

static int set_key(struct parser *parser, const char *name, const char *text)
{
    char value[CONFIG_LINE_MAX] = "";
    char known[128] = "";

    if (!parser->section)
        return refuse(parser, "\"%.64s\" comes before any section heading, such as [daemon]", name);
    for (const struct key *key = parser->section->keys; key->name; key++) {
        list_name(known, sizeof(known), key->name);
        if (strcasecmp(name, key->name) != 0)
            continue;
        if (unquote(parser, text, value) < 0)
            return -EINVAL;
        if (!value[strspn(value, BLANKS)])
            return refuse(parser, "%s has no value; quote one that begins with # or ;", key->name);
        return key->set(parser, value);
    }
    return refuse(parser, "unknown key \"%.64s\" in [%s], which takes %s", name,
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
        refuse(parser, "this build of inih cannot read long lines");
    if (parser->failure->code < 0 || feof(parser->file) || ferror(parser->file))
        return NULL;
    parser->line++;
    fault = config_line_read(parser->file, line);
    if (fault)
        refuse(parser, "%s", fault);
    else if (line[0] == '[')
        enter_section(parser, line);
    else if (line[0] && !strpbrk(line, "=:"))
        refuse(parser, "expected KEY = VALUE, a [section] or a # comment, not \"%.64s\"", line);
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
        refuse(parser, "expected KEY = VALUE, a [section] or a # comment");
    }
    return parser->failure->code;
}

int config_load(struct config *config, const char *path, bool required, struct failure *failure)
{
    struct parser parser = {.path = path, .failure = failure};
    struct stat status;
    int result;

    failure->code = 0;
    parser.file = fopen(path, "re");
    if (!parser.file && errno == ENOENT && !required) {
        *config = parser.config;
        return 0;
    }
    if (!parser.file)
        return failure_set(failure, -errno, "%s: %s", path, strerror(errno));
    if (fstat(fileno(parser.file), &status) == 0 && S_ISDIR(status.st_mode))
        result = failure_set(failure, -EISDIR, "%s: %s", path, strerror(EISDIR));
    else
        result = parse(&parser);
    fclose(parser.file);
    if (result == 0)
        *config = parser.config;
    return result;
}
