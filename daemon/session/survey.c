#include "session/survey.h"

#include <string.h>

void survey_process(struct target_cache *cache, pid_t pid, struct survey *survey)
{
    struct failure failure;
    struct target *target;

    *survey = (struct survey){0};
    if (target_scan(cache, pid, &target, &failure))
        return;
    survey->c_markers = target->has_markers;
    if (target->ghc) {
        survey->haskell = true;
        survey->haskell_markers = !target->ghc->refused[0] && !target->ghc->no_markers[0];
        memcpy(survey->version, target->ghc->version, sizeof(survey->version));
        memcpy(survey->refused, target->ghc->refused, sizeof(survey->refused));
    }
    target_free(target);
}
