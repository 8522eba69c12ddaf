/* The methods of io.perfd. */
#pragma once

#include "api/server.h"
#include "session/manager.h"

struct api {
    struct manager *manager;
    struct server *server;
};

/* The two halves of a server_handler whose context is a struct api. */
void methods_call(void *context, struct call *call);
void methods_hang_up(void *context, void *data);
