/* One function per format, for formats.c. Errors of the stream are left in it. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

void top_write_table(FILE *out, const struct profile *profile, const struct profile_info *info,
                     size_t limit);
void top_write_json(FILE *out, const struct profile *profile, const struct profile_info *info,
                    size_t limit);
void folded_write(FILE *out, const struct profile *profile, const struct profile_info *info);
void flame_write(FILE *out, const struct profile *profile, const struct profile_info *info);
void speedscope_write(FILE *out, const struct profile *profile, const struct profile_info *info);
void pprof_write(FILE *out, const struct profile *profile, const struct profile_info *info);
