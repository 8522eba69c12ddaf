#include "session/discovery.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernel/watch.h"
#include "session/look.h"
#include "session/rules.h"
#include "session/session.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/memory.h"

/* Notices gather for this long: a program's start is one look, and perfd wakes seldom. */
#define GATHER_US 20000
/* With func or usdt in a rule. Servers that fork for each connection get to work at once. */
#define GATHER_BRIEFLY_US 500
/* A change of user or cgroup sends no notice, so a new process gets one more look. */
#define SECOND_LOOK_US 1000000
#define PIDS_MAX 8192 /* past this, every process is looked at */
#define DECLINED_MAX 1024

struct pid_set {
    size_t count;
    bool all;
    pid_t pids[PIDS_MAX];
};

struct discovery {
    struct manager *manager;
    struct watch *watch;
    sd_event_source *notices;
    sd_event_source *gather_timer;
    sd_event_source *second_timer;
    struct pid_set pending; /* negative for a second look */
    struct pid_set unmatched;
    uint64_t gather_us;
    uint64_t watched_since_ns; /* by CLOCK_BOOTTIME, as the start of a process is */
    uint64_t watches;
    bool told_unmet[CONFIG_RULES_MAX + 1]; /* by rule */
    bool looking;
    bool stopped;
    struct {
        pid_t pid;
        uint64_t start_ticks;
    } declined[DECLINED_MAX];
    size_t declined_count;
};

static void add_pid(void *context, pid_t pid)
{
    struct pid_set *set = context;

    if (set->count == PIDS_MAX)
        set->all = true;
    else if (!set->count || set->pids[set->count - 1] != pid)
        set->pids[set->count++] = pid;
}

static bool is_declined(const struct discovery *discovery, const struct identity *identity)
{
    for (size_t i = 0; i < discovery->declined_count && i < DECLINED_MAX; i++) {
        if (discovery->declined[i].pid == identity->pid &&
            discovery->declined[i].start_ticks == identity->start_ticks)
            return true;
    }
    return false;
}

static const struct rule *rule_for(const struct manager *manager, const struct identity *identity)
{
    const struct config *config = &manager->settings->config;

    return rules_match(config->rules, config->rule_count, identity);
}

/* A process that began under its rule is expected whole, so the time until now lowers coverage. */
static void count_late_start(struct session *session)
{
    uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
    uint64_t born_ns = session->identity.start_ticks * tick_ns;
    uint64_t late_ns = metric_gain(born_ns, clock_ns(CLOCK_BOOTTIME));
    struct span *span = session->attached;

    if (!session->options.wanted.count || session->spans != span || span->next ||
        born_ns + tick_ns <= session->manager->discovery->watched_since_ns)
        return;
    span->start.time_ns -= late_ns;
    span->start_unix_ns -= late_ns;
    session->blind_total_ns += late_ns;
}

static void on_probed(struct waiter *waiter, struct session *session, const struct failure *failure)
{
    struct manager *manager = session->manager;
    const struct rule *rule = rule_for(manager, &session->identity);

    free(waiter);
    manager->errands--;
    if (failure && failure->code != -ESRCH)
        log_error("%s", failure->message);
    /* The process or the rules may have changed meanwhile. */
    if (!failure && rule && session->traceable && !session->attached && !manager->stopping) {
        session_attach(session, 0, rule, rule->max_overhead_percent);
        count_late_start(session);
    }
}

static void take(struct discovery *discovery, pid_t pid)
{
    struct manager *manager = discovery->manager;
    struct session *session = manager_find_attached(manager, pid);
    struct trace_options options;
    struct identity identity;
    const struct rule *rule;
    struct failure failure;
    struct waiter *waiter;
    int error;

    if (session || identity_read(pid, &identity) || is_declined(discovery, &identity))
        return;
    rule = rule_for(manager, &identity);
    if (!rule || rules_options(rule, &manager->settings->events, &options, &failure))
        return;
    error = manager_trace(manager, pid, &options, &session, &failure);
    /* After a reload, the old rule's session may still be winding up. */
    if (error == -EBUSY && !session->spans && !session->waiters) {
        discovery_notice(discovery, pid);
        return;
    }
    if (error == -EBUSY) {
        log_info("process %d keeps the options of the measurement that is under way", pid);
        options.has_events = options.whole_process = false;
        options.wanted = (struct wanted){0};
        error = manager_trace(manager, pid, &options, &session, &failure);
    }
    if (error) {
        if (error != -ESRCH)
            log_error("rule %s: %s", rule->name, failure.message);
        return;
    }
    waiter = memory_zeroed(1, sizeof(*waiter));
    waiter->ready = on_probed;
    manager->errands++;
    session_wait(session, WAIT_PROBES, waiter);
}

static void start_timer(sd_event_source *timer, uint64_t delay_us)
{
    if (sd_event_source_get_enabled(timer, NULL) > 0)
        return;
    sd_event_source_set_time_relative(timer, delay_us);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static void begin_look(struct discovery *discovery);

static void finish_look(struct job *job)
{
    struct look *look = (struct look *)job;
    struct discovery *discovery = look->discovery;

    for (size_t i = 0; !discovery->stopped && i < look->count; i++) {
        if (look->pids[i] > 0) {
            take(discovery, look->pids[i]);
        } else if (look->pids[i] < 0) {
            add_pid(&discovery->unmatched, look->pids[i]);
            start_timer(discovery->second_timer, SECOND_LOOK_US);
        }
    }
    if (look->watch == discovery->watches)
        memcpy(discovery->told_unmet, look->told_unmet, sizeof(look->told_unmet));
    free(look->rules);
    free(look->pids);
    free(look);
    discovery->looking = false;
    begin_look(discovery);
    manager_finish_errand(discovery->manager);
}

static void begin_look(struct discovery *discovery)
{
    const struct config *config = &discovery->manager->settings->config;
    struct pid_set *pending = &discovery->pending;
    struct look *look;

    if (discovery->looking || discovery->stopped || !(pending->count || pending->all))
        return;
    look = memory_zeroed(1, sizeof(*look));
    *look = (struct look){.job = {.run = look_run, .done = finish_look},
                          .discovery = discovery,
                          .cache = discovery->manager->target_cache,
                          .rules = memory_zeroed(config->rule_count, sizeof(struct rule)),
                          .rule_count = config->rule_count,
                          .everyone = pending->all,
                          .watch = discovery->watches};
    memcpy(look->told_unmet, discovery->told_unmet, sizeof(look->told_unmet));
    memcpy(look->rules, config->rules, config->rule_count * sizeof(struct rule));
    if (!pending->all) {
        look->count = pending->count;
        look->pids = memory_zeroed(look->count, sizeof(*look->pids));
        memcpy(look->pids, pending->pids, look->count * sizeof(*look->pids));
    }
    pending->count = 0;
    pending->all = false;
    discovery->looking = true;
    discovery->manager->errands++;
    pool_submit(discovery->manager->workers, &look->job);
}

static int on_notices(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct discovery *discovery = context;

    (void)fd, (void)events;
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    start_timer(discovery->gather_timer, discovery->gather_us);
    return 0;
}

static int on_gathered(sd_event_source *source, uint64_t due_us, void *context)
{
    struct discovery *discovery = context;

    (void)source, (void)due_us;
    if (!discovery->watch)
        return 0;
    sd_event_source_set_enabled(discovery->notices, SD_EVENT_ON);
    if (!watch_read(discovery->watch, add_pid, &discovery->pending))
        discovery->pending.all = true;
    begin_look(discovery);
    return 0;
}

static int on_second_look(sd_event_source *source, uint64_t due_us, void *context)
{
    struct discovery *discovery = context;

    (void)source, (void)due_us;
    for (size_t i = 0; i < discovery->unmatched.count; i++)
        add_pid(&discovery->pending, discovery->unmatched.pids[i]);
    discovery->unmatched.count = 0;
    begin_look(discovery);
    return 0;
}

struct discovery *discovery_new(struct manager *manager)
{
    struct discovery *discovery = memory_zeroed(1, sizeof(*discovery));

    discovery->manager = manager;
    sd_event_add_time(manager->loop, &discovery->gather_timer, CLOCK_MONOTONIC, 0, 100, on_gathered,
                      discovery);
    sd_event_add_time(manager->loop, &discovery->second_timer, CLOCK_MONOTONIC, 0, 0,
                      on_second_look, discovery);
    sd_event_source_set_enabled(discovery->gather_timer, SD_EVENT_OFF);
    sd_event_source_set_enabled(discovery->second_timer, SD_EVENT_OFF);
    return discovery;
}

static void unwatch(struct discovery *discovery)
{
    discovery->notices = sd_event_source_disable_unref(discovery->notices);
    watch_close(discovery->watch);
    discovery->watch = NULL;
}

/* The look at everyone comes after the watch begins, so that no process falls between them. */
static int watch_and_look(struct discovery *discovery, struct failure *failure)
{
    struct manager *manager = discovery->manager;
    int error;

    unwatch(discovery);
    if (!manager->settings->config.rule_count || discovery->stopped)
        return 0;
    discovery->gather_us = GATHER_US;
    for (size_t i = 0; i < manager->settings->config.rule_count; i++) {
        if (manager->settings->config.rules[i].wanted.count)
            discovery->gather_us = GATHER_BRIEFLY_US;
    }
    discovery->watched_since_ns = clock_ns(CLOCK_BOOTTIME);
    discovery->watches++;
    memset(discovery->told_unmet, 0, sizeof(discovery->told_unmet));
    error = watch_open(kernel_cpu_slots(manager->kernel), &discovery->watch);
    if (!error)
        error = sd_event_add_io(manager->loop, &discovery->notices, watch_fd(discovery->watch),
                                EPOLLIN, on_notices, discovery);
    if (error < 0)
        return failure_set(failure, error, "cannot watch for new processes, which rules need: %s",
                           strerror(-error));
    discovery->pending.all = true;
    begin_look(discovery);
    return 0;
}

/* Keeps the figures of a process whose rule, by whatever name, still asks for the same. */
static void review(struct session *session)
{
    const struct settings *settings = session->manager->settings;
    const struct rule *rule = rule_for(session->manager, &session->identity);
    struct trace_options options;
    char service[RULE_TEXT_MAX];
    struct failure failure;

    if (rule && !rules_options(rule, &settings->events, &options, &failure)) {
        rules_service(rule, &session->identity, service);
        if (!manager_difference(session, &options) && strcmp(service, session->service) == 0 &&
            wanted_same(&options.wanted, &session->options.wanted) &&
            options.whole_process == session->options.whole_process &&
            options.enable_ghc_events == session->options.enable_ghc_events) {
            memcpy(session->rule, rule->name, sizeof(session->rule));
            session->attached->max_overhead_percent = options.max_overhead_percent;
            session_advance(session);
            return;
        }
    }
    session_detach(session);
    session_advance(session);
}

int discovery_reload(struct discovery *discovery, struct failure *failure)
{
    struct session *session, *next;

    discovery->declined_count = 0;
    DL_FOREACH_SAFE(discovery->manager->sessions, session, next) {
        if (session->attached && session->rule[0] && session->phase == PHASE_TRACING) {
            session_refresh_identity(session);
            review(session);
        }
    }
    return watch_and_look(discovery, failure);
}

void discovery_rewatch(struct discovery *discovery)
{
    struct failure failure;

    if (watch_and_look(discovery, &failure))
        log_error("%s", failure.message);
}

void discovery_decline(struct discovery *discovery, const struct identity *identity)
{
    size_t index = discovery->declined_count++ % DECLINED_MAX;

    discovery->declined[index].pid = identity->pid;
    discovery->declined[index].start_ticks = identity->start_ticks;
}

void discovery_notice(struct discovery *discovery, pid_t pid)
{
    if (!discovery->watch)
        return;
    add_pid(&discovery->pending, pid);
    start_timer(discovery->gather_timer, GATHER_US);
}

void discovery_stop(struct discovery *discovery)
{
    discovery->stopped = true;
    unwatch(discovery);
}

void discovery_free(struct discovery *discovery)
{
    if (!discovery)
        return;
    unwatch(discovery);
    sd_event_source_disable_unref(discovery->gather_timer);
    sd_event_source_disable_unref(discovery->second_timer);
    free(discovery);
}
