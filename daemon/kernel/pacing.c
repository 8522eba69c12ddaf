#include "kernel/pacing.h"

#include <math.h>

void pacing_review(struct pacing *pacing, uint64_t events, uint64_t passed_ns, uint64_t interval_ns)
{
    double period = (double)pacing->period;

    pacing->peak = fmax((double)events * (double)interval_ns / (double)passed_ns,
                        pacing->peak * exp2(-(double)passed_ns / PACING_HALF_LIFE_NS));
    /* An odd period is less likely to fall into step with a loop. */
    if (pacing->peak > 2 * period || pacing->peak < period / 2)
        pacing->period = (uint64_t)pacing->peak | 1;
}
