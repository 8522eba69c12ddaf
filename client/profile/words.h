/* What the formats say about a profile. Texts are escaped, and the caller frees them. */
#pragma once

#include "profile/contents.h"
#include "render/units.h"

/* "shop (pid 4242): 1,000 samples in 10.0s, interval 10.0ms, CPU time 10.0s", and what follows
 * its colon. */
char *words_heading(const struct profile *profile, const struct profile_info *info);
char *words_sampling(const struct profile *profile, const struct profile_info *info);

/* The sentences that qualify the figures, then NULL. */
char **words_remarks(const struct profile *profile, const struct profile_info *info);
void words_free(char **remarks);

/* "worker (thread 7, pid 4242)" */
char *words_thread(const struct profile *profile, uint32_t index);

/* These two leave nothing to free. */
const char *words_kind(enum frame_kind kind);
struct figure words_weight(const struct profile_info *info, uint64_t weight);

static inline double share_of(const struct profile *profile, uint64_t weight)
{
    return profile->amount.weight ? (double)weight / (double)profile->amount.weight : 0;
}
