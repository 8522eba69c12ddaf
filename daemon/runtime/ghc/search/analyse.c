/* Runs the steps of steps.h. */
#include <stdio.h>

#include "runtime/ghc/search/steps.h"

/* Returns whether slices can be traced. If not, `refused` says why. */
static bool prove_core(struct analysis *analysis, const struct dialect *dialect)
{
    struct ghc_facts *ghc = analysis->result;
    const char *reason = slices_locate(dialect, analysis);

    if (!reason) {
        code_load(analysis->code, analysis->binary, dialect, analysis->entries[ROUTINE_RUN]);
        version_find(analysis);
        reason = slices_prove(analysis);
    }
    if (reason) {
        snprintf(ghc->refused, sizeof(ghc->refused), "%s", reason);
        return false;
    }
    reason = layout_find(analysis);
    if (reason) {
        snprintf(ghc->refused, sizeof(ghc->refused),
                 "the code of this GHC runtime does not show where it keeps %s; perfd knows "
                 "GHC %s to %s",
                 reason, dialect->oldest, ghc_versions[ghc_version_count - 1].name);
        ghc->layout = (struct ghc_layout){0};
    }
    return !reason;
}

void analyse(struct analysis *analysis, const struct dialect *dialect, bool slow_sites,
             struct findings *findings)
{
    struct code code = {0};

    analysis->code = &code;
    if (prove_core(analysis, dialect)) {
        primops_find(analysis);
        scheduler_find_gc(analysis);
        scheduler_find_wake(analysis);
        scheduler_find_worker_start(analysis);
        scheduler_find_sync(analysis);
        forks_find(analysis);
        heap_find(analysis);
        dialect->add_sites(analysis, slow_sites, findings);
        allocation_add_sites(analysis, findings);
        gate_find(analysis);
    }
    if (code.binary && !code_spend(&code, 0)) {
        *analysis->result =
            (struct ghc_facts){.refused = "the code around GHC's runtime is too complex to search"};
        findings->site_count = 0;
    }
    code_clear(&code);
    analysis->code = NULL;
}
