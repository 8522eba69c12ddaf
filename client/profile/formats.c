#include "profile/formats.h"

#include <errno.h>
#include <string.h>

#include "profile/writers.h"

struct spelling {
    const char *text;
    enum profile_format format;
};

static const struct spelling names[] = {
    {"top", PROFILE_TOP},     {"folded", PROFILE_FOLDED},         {"svg", PROFILE_SVG},
    {"pprof", PROFILE_PPROF}, {"speedscope", PROFILE_SPEEDSCOPE}, {0},
};

static const struct spelling extensions[] = {
    {".txt", PROFILE_TOP},     {".folded", PROFILE_FOLDED},   {".collapsed", PROFILE_FOLDED},
    {".svg", PROFILE_SVG},     {".json", PROFILE_SPEEDSCOPE}, {".pprof", PROFILE_PPROF},
    {".pb.gz", PROFILE_PPROF}, {".pprof.gz", PROFILE_PPROF},  {0},
};

int formats_by_name(const char *name)
{
    for (const struct spelling *each = names; each->text; each++)
        if (strcmp(name, each->text) == 0)
            return each->format;
    return -EINVAL;
}

int formats_by_extension(const char *path)
{
    size_t length = strlen(path);

    for (const struct spelling *each = extensions; each->text; each++) {
        size_t wanted = strlen(each->text);

        if (length >= wanted && strcasecmp(path + length - wanted, each->text) == 0)
            return each->format;
    }
    return -EINVAL;
}

int formats_write(FILE *out, enum profile_format format, const struct profile *profile,
                  const struct profile_info *info, size_t rows)
{
    switch (format) {
    case PROFILE_TOP:
        top_write_table(out, profile, info, rows ? rows : FORMATS_DEFAULT_ROWS);
        break;
    case PROFILE_JSON:
        top_write_json(out, profile, info, rows ? rows : SIZE_MAX);
        break;
    case PROFILE_FOLDED:
        folded_write(out, profile, info);
        break;
    case PROFILE_SVG:
        flame_write(out, profile, info);
        break;
    case PROFILE_SPEEDSCOPE:
        speedscope_write(out, profile, info);
        break;
    case PROFILE_PPROF:
        pprof_write(out, profile, info);
        break;
    }
    if (fflush(out) == EOF)
        return -errno;
    return ferror(out) ? -EIO : 0;
}
