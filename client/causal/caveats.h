/* What makes a causal profile impossible, or its predictions doubtful. */
#pragma once

#include "causal/run.h"

/* Refuses the candidates if the last reply shows that collections would spoil their gains. */
void caveats_judge_collections(struct causal_run *run);

/* If not, it says what is wrong with what the survey has found. */
bool caveats_can_experiment(const struct causal_run *run);

void caveats_add_notes(const struct causal_run *run);
