#pragma once

#include "api/client.h"

/* Whether it may now read `what`, which is about all users' processes. If not, it has its answer.
 */
bool figures_allow_all(struct client *client, const char *what);
