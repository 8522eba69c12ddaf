/* Carries out what the guard decides: less or more detail, and pauses. */
#pragma once

struct session;

/* STEP_REVIEW_COST. */
void limiting_review(struct session *session);
