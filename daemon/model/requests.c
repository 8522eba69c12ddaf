#include "model/requests.h"

#include <sys/param.h>

#include "model/crew.h"
#include "model/forks.h"
#include "model/pairing.h"
#include "model/routes.h"

static struct route_request route_of(const struct request *request)
{
    size_t method_bytes = strcspn(request->text, " ");
    const char *path = request->text + method_bytes + (request->text[method_bytes] == ' ');

    return (struct route_request){.method = request->text,
                                  .method_bytes = method_bytes,
                                  .path = path,
                                  .path_bytes = strlen(path),
                                  .cut = request->cut};
}

static bool is_shared(const struct request *request)
{
    return !request->window->thread;
}

static void share(struct model *model, struct request *request)
{
    if (is_shared(request))
        return;
    if (request->window->loss_era != model->loss_era && !model->losing)
        pairing_give_up(model, request->window, FATE_BROKEN);
    else
        pairing_detach(model, request->window);
}

/* The thread has turned to another request. If it has one to itself, that is its only one. */
static void interrupt(struct model *model, struct thread *thread)
{
    if (thread->requests)
        share(model, thread->requests);
}

/* A thread that a request has started, such as one of a pool, goes on to serve its own. */
static void stop_serving(struct model *model, struct thread *thread, uint64_t identity)
{
    for (const struct worker *worker = thread->serves; worker; worker = worker->sibling) {
        if (worker->window->request || worker->window->tag->identity == identity ||
            worker->window->tag == model->window_tags.overflow) {
            forks_leave(model, thread, false);
            return;
        }
    }
}

void requests_begin(struct model *model, struct thread *thread, const struct http_begin *begin,
                    size_t text_bytes, const uint64_t *meters, size_t meter_count)
{
    uint64_t now_ns = meters[METER_TIME];
    struct route_request route;
    struct request *request;
    struct marker marker = {.role = MARKER_START, .instance = WINDOW_OF_REQUEST};

    interrupt(model, thread);
    request = connections_add(model, thread, begin->id, begin->text, text_bytes);
    request->cut = begin->flags & HTTP_BEGIN_CUT;
    request->early_ns = begin->arrival_ns ? metric_gain(begin->arrival_ns, now_ns) : 0;
    request->paused_ns = MIN(begin->paused_ns, request->early_ns);
    request->overlaps = thread->windows && now_ns - request->early_ns < thread->paired_ns;

    route = route_of(request);
    marker.tag = routes_peek(model->routes, &route);
    if (!tag_find(&model->window_tags, tag_identity(marker.tag, strlen(marker.tag)))) {
        request->new_route = memory_copy_text(marker.tag);
        marker.tag = TAG_NEW_ROUTES;
    }
    marker.tag_bytes = strlen(marker.tag);
    stop_serving(model, thread, tag_identity(marker.tag, marker.tag_bytes));
    request->window = pairing_start(model, thread, &marker, meters, meter_count);
    request->window->request = request;
    request->window->queued_ns = QUEUE_UNKNOWN;
    if (thread->requests != request || now_ns < thread->moving_until_ns)
        share(model, request);
}

static void set_status(struct model *model, struct request *request, unsigned status)
{
    struct route_request route = route_of(request);
    const char *text = routes_tag(model->routes, &route, status);
    size_t bytes = strlen(text);

    request->status = status;
    request->window->row_tag =
        tag_intern(&model->window_tags, tag_identity(text, bytes), text, bytes);
}

static void hang_up(struct model *model, struct request *request, unsigned status)
{
    struct tally *tally;

    set_status(model, request, status);
    DL_FOREACH(model->tallies, tally)
        tally_tag_counts(tally, request->window->row_tag)->sums[TAG_HUNG_UP]++;
    pairing_give_up(model, request->window, FATE_UNCLOSED);
}

static void note_move(struct thread *thread, uint64_t now_ns)
{
    if (thread && thread->key.kind == THREAD_OS)
        thread->moving_until_ns = now_ns + REQUESTS_MOVING_NS;
}

/* The connection's oldest request, unless that began after the one with this id. */
static struct request *oldest_up_to(struct model *model, struct http_request_id id)
{
    const struct connection *connection = connections_find(model, id.connection);

    return connection && (int32_t)(id.number - connection->requests->number) >= 0
               ? connection->requests
               : NULL;
}

void requests_answer(struct model *model, struct thread *thread, const struct http_end *end,
                     const uint64_t *meters, size_t meter_count)
{
    struct request *request;

    while ((request = oldest_up_to(model, end->id)) && request->number != end->id.number)
        pairing_give_up(model, request->window, FATE_BROKEN);
    if (!request || request->reader != thread)
        interrupt(model, thread);
    if (!request)
        return;
    if (request->reader != thread) {
        note_move(request->reader, meters[METER_TIME]);
        note_move(thread, meters[METER_TIME]);
        if (!is_shared(request))
            pairing_detach(model, request->window);
    }
    set_status(model, request, end->status);
    if (model->progress)
        progress_count_request(model->progress, thread->key, request->window->row_tag->text,
                               meters[METER_TIME]);
    pairing_close(model, request->window, meters, meter_count);
}

/* Its thread's meters are gone by now. */
static void close_at_exit(struct model *model, struct request *request, const struct http_end *end)
{
    const uint64_t meters[METER_TIME + 1] = {[METER_TIME] = end->time_ns};

    if (!is_shared(request))
        pairing_detach(model, request->window);
    set_status(model, request, end->status);
    pairing_close(model, request->window, meters, ARRAY_LENGTH(meters));
}

void requests_give_up(struct model *model, const struct http_end *end)
{
    struct request *request;

    while ((request = oldest_up_to(model, end->id))) {
        bool is_last = request->number == end->id.number;

        if (end->outcome == HTTP_END_EXITED && is_last)
            close_at_exit(model, request, end);
        else if (end->outcome == HTTP_END_ABANDONED &&
                 (is_last || !window_spans_loss(model, request->window)))
            hang_up(model, request, is_last ? end->status : 0);
        else
            pairing_give_up(model, request->window, FATE_BROKEN);
    }
}

/* The oldest that it has read, or else the one that it works for; or null. */
static const struct request *request_at_hand(const struct thread *thread)
{
    for (const struct worker *worker = thread->serves; worker && !thread->requests;
         worker = worker->sibling) {
        if (worker->window->request)
            return worker->window->request;
    }
    return thread->requests;
}

static bool has_tag(const struct marker *marker, const char *text, size_t bytes)
{
    return marker->tag_bytes == bytes && memcmp(marker->tag, text, bytes) == 0;
}

/* A marker that does not say that it is of a request may still have the name of its route. */
static bool names_route(const struct request *request, const struct marker *marker)
{
    struct route_request route = route_of(request);
    const char *name = request->new_route ?: request->window->tag->text;
    char marked[2 * HTTP_TEXT_MAX];

    if (marker->tag_bytes <= route.method_bytes ||
        memcmp(marker->tag, route.method, route.method_bytes) != 0)
        return false;
    return has_tag(marker, name, strlen(name)) ||
           has_tag(marker, marked, routes_marked_tag(&route, marked, sizeof(marked)));
}

bool requests_absorb(struct thread *thread, const struct marker *marker)
{
    const struct request *request = request_at_hand(thread);

    if (!request || marker->numbered || !(marker->of_request || names_route(request, marker)))
        return false;
    thread->absorbed++;
    thread->absorbed_identity = tag_identity(marker->tag, marker->tag_bytes);
    return true;
}

void requests_end_thread(struct model *model, struct thread *thread)
{
    interrupt(model, thread);
    for (struct request *request = thread->requests; request; request = request->reader_next)
        request->reader = NULL;
    thread->requests = NULL;
}

static void give_up_all(struct model *model, enum window_fate fate, bool only_shared)
{
    struct window *window, *next;

    if (!model->connections)
        return;
    DL_FOREACH_SAFE2(model->by_age, window, next, newer) {
        if (window->request && (!only_shared || is_shared(window->request)))
            pairing_give_up(model, window, fate);
    }
}

void requests_break_shared(struct model *model)
{
    give_up_all(model, FATE_BROKEN, true);
}

void requests_cut(struct model *model)
{
    give_up_all(model, FATE_CUT, false);
}
