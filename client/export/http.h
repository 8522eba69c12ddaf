/* An HTTP server with one page, /metrics. It has one thread, and one request per connection. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "export/address.h"

#define HTTP_MAX_CONNECTIONS 16 /* more wait in the kernel's queue */
#define HTTP_MAX_REQUEST_BYTES (16 << 10)
#define HTTP_MAX_SENDING_BYTES (64 << 20) /* of the answers under way; past it, 503 */
#define HTTP_IDLE_SECONDS 5
#define HTTP_CONNECTION_SECONDS 30

/* Writes the page and returns true, or writes why it is unavailable. */
typedef bool http_page(FILE *out, void *context);

/* Says where it listens. Returns only if it fails, after saying why. */
void http_serve(const union address *address, http_page *page, void *context);
