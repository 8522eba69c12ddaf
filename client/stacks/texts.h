/* A set of strings, each kept once. */
#pragma once

struct texts {
    struct kept_text *table;
};

/* A copy that lives until the set is cleared. NULL gives NULL. */
const char *texts_keep(struct texts *texts, const char *text);

/* The same for a text from malloc, which it frees. */
const char *texts_take(struct texts *texts, char *text);

void texts_clear(struct texts *texts);
