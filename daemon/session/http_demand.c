#include "session/http_demand.h"

#include "model/routes.h"
#include "session/tracee.h"

void http_demand_add(struct hold *hold, const struct trace_options *options)
{
    struct failure failure;

    hold->http |= options->http;
    /* They fit, as the session has them all. */
    route_patterns_merge(&hold->routes, &options->routes, &failure);
}

static void gather(struct trace_options *options, const struct hold *holds)
{
    struct failure failure;

    options->http = false;
    options->routes.count = options->routes.bytes = 0;
    for (const struct hold *hold = holds; hold; hold = hold->next) {
        options->http |= hold->http;
        if (hold->routes.count)
            route_patterns_merge(&options->routes, &hold->routes, &failure);
    }
}

void http_demand_review(struct tracee *tracee, struct hold *holds, bool *has_http)
{
    const struct waiter *waiter;

    /* Whoever waits for the probes has joined the options, and has no hold yet. */
    DL_SEARCH_SCALAR(tracee->life.waiters, waiter, reason, WAIT_PROBES);
    if (!waiter && holds)
        gather(&tracee->options, holds);
    routes_fix(tracee->model->routes, &tracee->options.routes);
    if (*has_http == tracee->options.http)
        return;
    *has_http = tracee->options.http;
    for (struct hold *hold = holds; hold; hold = hold->next)
        hold->http_changed = true;
    tracee_report(tracee, LIFE_CODE_CHANGED);
}
