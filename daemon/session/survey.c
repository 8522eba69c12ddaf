#include "session/survey.h"

#include <errno.h>
#include <string.h>

void survey_process(struct target_cache *cache, pid_t pid, struct survey *survey)
{
    static const struct wanted nothing;

    survey_process_for(cache, pid, &nothing, survey);
}

void survey_process_for(struct target_cache *cache, pid_t pid, const struct wanted *wanted,
                        struct survey *survey)
{
    struct failure failure;
    struct target *target;

    *survey = (struct survey){0};
    if (target_scan_for(cache, pid, &(struct target_request){.wanted = wanted}, &target,
                        &failure)) {
        survey->has_wanted = wanted->count && failure.code == -E2BIG;
        return;
    }
    survey->has_wanted = target->has_wanted;
    memcpy(survey->unmet, target->unmet, sizeof(survey->unmet));
    survey->c_markers = target->has_markers;
    if (target->ghc) {
        survey->haskell = true;
        survey->haskell_markers = !target->ghc->refused[0] && !target->ghc->no_markers[0];
        memcpy(survey->version, target->ghc->version, sizeof(survey->version));
        memcpy(survey->refused, target->ghc->refused, sizeof(survey->refused));
    }
    target_free(target);
}
