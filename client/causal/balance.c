#include "causal/balance.h"

#include <math.h>

#include "support/field.h"

#define SLACK_UNITS 2 /* that are under way at the two ends */
#define SLACK_SHARE 0.03
#define BASELINES_HEEDED 3 /* since one may be disturbed */

int balance_check(struct balance *balance, const json_t *outcome, bool is_baseline)
{
    const json_t *counts = json_object_get(outcome, "completions");
    double progress = field_number(outcome, "progress");

    for (int tag = 0; tag < DELAY_TAGS_MAX; tag++) {
        double count = json_number_value(json_array_get(counts, tag));
        bool in_step = fabs(count - progress) <= SLACK_UNITS + SLACK_SHARE * progress;

        if (is_baseline && balance->baselines < BASELINES_HEEDED)
            balance->in_step[tag] |= in_step && count > 0;
        if (balance->in_step[tag] && !balance->given_up[tag] && !in_step)
            return tag;
    }
    balance->baselines += is_baseline;
    return -1;
}
