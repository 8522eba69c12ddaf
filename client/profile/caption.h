/* What the formats say about a profile. Its texts are escaped. */
#pragma once

#include "profile/profile.h"
#include "render/units.h"

struct caption {
    struct region region;
    const char *subject, *measure;
    const char *sampling;   /* "1,000 samples in 10.0s, interval 10.0ms, CPU time 10.0s" */
    const char *heading;    /* the subject and that */
    struct strings remarks; /* the sentences that qualify the figures */
};

/* The caller frees its region. */
struct caption caption_make(const struct profile *profile, const struct profile_info *info);

/* "worker (thread 7, pid 4242)", which the caller frees. */
char *caption_thread(const struct profile *profile, uint32_t index);

/* What follows "left out" in a sentence about the filtered samples. */
static inline const char *caption_why_filtered(const struct profile_info *info)
{
    return info->only_rts_filtered ? "with GHC's own threads, which --rts-threads adds"
                                   : "by the filters";
}

const char *caption_kind(enum frame_kind kind);
struct figure caption_weight(const struct profile_info *info, uint64_t weight);

static inline double share_of(const struct profile *profile, uint64_t weight)
{
    return profile->amount.weight ? (double)weight / (double)profile->amount.weight : 0;
}

/* What each format calls the unit of the weights. */
struct unit_names {
    const char *column, *json, *pprof, *speedscope;
    struct figure (*figure)(double weight);
};

const struct unit_names *caption_unit(const struct profile_info *info);
