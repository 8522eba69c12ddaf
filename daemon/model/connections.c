#include "model/connections.h"

#include "lib/memory.h"

struct connection *connections_find(struct model *model, uint64_t id)
{
    struct connection *connection;

    HASH_FIND(hh, model->connections, &id, sizeof(id), connection);
    return connection;
}

struct request *connections_add(struct model *model, struct thread *reader,
                                struct http_request_id id, const char *text, size_t bytes)
{
    struct connection *connection = connections_find(model, id.connection);
    struct request *request = memory_zeroed(1, sizeof(*request) + bytes + 1);

    if (!connection) {
        connection = memory_zeroed(1, sizeof(*connection));
        connection->id = id.connection;
        HASH_ADD(hh, model->connections, id, sizeof(connection->id), connection);
    }
    request->connection = connection;
    request->reader = reader;
    request->number = id.number;
    memcpy(request->text, text, bytes);
    DL_APPEND(connection->requests, request);
    DL_APPEND2(reader->requests, request, reader_prev, reader_next);
    return request;
}

void connections_remove(struct model *model, struct request *request)
{
    struct connection *connection = request->connection;

    if (request->reader)
        DL_DELETE2(request->reader->requests, request, reader_prev, reader_next);
    DL_DELETE(connection->requests, request);
    free(request->new_route);
    free(request);
    if (!connection->requests) {
        HASH_DELETE(hh, model->connections, connection);
        free(connection);
    }
}
