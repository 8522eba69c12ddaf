#include "export/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

int address_parse(union address *address, const char *text)
{
    const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
    int length = colon ? (int)(colon - text) : 0;
    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    char *host = memory_format("%.*s", length - 2 * bracketed, text + bracketed);
    long port = strtol(digits, NULL, 10);
    bool valid = *digits && !digits[strspn(digits, "0123456789")] && port <= UINT16_MAX;

    if (bracketed) {
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        valid &= inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
    } else {
        bool loopback = !*host || strcmp(host, "localhost") == 0;

        address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        valid &= inet_pton(AF_INET, loopback ? "127.0.0.1" : host, &address->v4.sin_addr) == 1;
    }
    free(host);
    return valid ? 0 : -EINVAL;
}

char *address_format(const union address *address)
{
    char host[INET6_ADDRSTRLEN];

    if (address->any.sa_family == AF_INET6)
        return memory_format("[%s]:%d",
                             inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
                             ntohs(address->v6.sin6_port));
    return memory_format("%s:%d", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
                         ntohs(address->v4.sin_port));
}
