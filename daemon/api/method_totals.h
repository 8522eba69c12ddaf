/* Running totals by tag, for a client that subtracts one reading from the next. */
#pragma once

struct client;

void method_totals(struct client *client);
