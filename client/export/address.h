/* The value of --listen. */
#pragma once

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Reads 192.0.2.1:PORT or [::1]:PORT. PORT, :PORT and localhost:PORT mean 127.0.0.1. No name is
 * looked up. Returns 0 or -EINVAL. */
int address_parse(union address *address, const char *text);

/* As in a URL. The caller frees. */
char *address_format(const union address *address);
