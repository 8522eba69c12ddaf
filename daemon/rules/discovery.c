#include "rules/discovery.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernel/watch.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/pool.h"
#include "lib/timer.h"
#include "observe/attachment.h"
#include "rules/rule.h"
#include "runtime/survey.h"

/* Notices gather for this long: a program's start is checked once, and perfd wakes seldom. */
#define GATHER_US 20000
/* With func or usdt in a rule. Servers that fork for each connection get to work at once. */
#define GATHER_BRIEFLY_US 500
/* A change of user or cgroup sends no notice, so a new process gets one recheck. */
#define RECHECK_US 1000000
#define PIDS_MAX 8192 /* past this, every process is checked */
#define DECLINED_MAX 1024

/* Which of some processes the rules want traced. This reads their files, so a worker does it. */
struct screening {
    struct job job;
    struct discovery *discovery;
    struct target_cache *cache;
    struct rule *rules; /* a copy, since a reload may come meanwhile */
    size_t rule_count;
    bool everyone;
    pid_t *pids; /* afterwards positive if it is to be traced, negative for a recheck, or 0 */
    size_t count;
    uint64_t watch;                        /* which of discovery's watches it belongs to */
    bool told_unmet[CONFIG_RULES_MAX + 1]; /* by rule: what a process lacks has been logged */
};

/* A first check comes before a second of the same process. */
static int compare_pids(const void *a, const void *b)
{
    pid_t left = *(const pid_t *)a, right = *(const pid_t *)b;

    return abs(left) != abs(right) ? abs(left) - abs(right) : (left < right) - (left > right);
}

static bool is_worth_tracing(struct screening *screening, const struct rule *rule, pid_t pid)
{
    bool *told = &screening->told_unmet[rule - screening->rules];
    const struct target_request request = {.wanted = &rule->options.wanted,
                                           .http = rule->options.http};
    bool makes_windows = false;
    struct failure failure;
    struct target *target;

    /* If too much matches, it is the attach that says so. */
    if (survey_process(screening->cache, pid, &request, &target, &failure))
        return request.wanted->count && failure.code == -E2BIG;
    if (target->unmet[0] && !*told) {
        log_info("rule %s: so far, process %d has nothing for %s", rule->name, pid, target->unmet);
        *told = true;
    }
    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next)
        makes_windows |= runtime->makes_windows;
    target_free(target);
    return makes_windows;
}

static void run_screening(struct job *job)
{
    struct screening *screening = (struct screening *)job;
    bool can_change = false;
    pid_t last = 0;

    for (size_t i = 0; i < screening->rule_count; i++)
        can_change |= screening->rules[i].has_user || screening->rules[i].unit[0] ||
                      screening->rules[i].cgroup[0];
    if (screening->everyone)
        screening->pids = identity_list_pids(&screening->count);
    qsort(screening->pids, screening->count, sizeof(*screening->pids), compare_pids);
    for (size_t i = 0; i < screening->count; i++) {
        pid_t asked = screening->pids[i], pid = abs(asked);
        struct identity identity;
        const struct rule *rule;

        screening->pids[i] = 0;
        if (pid == last || pid == getpid() || identity_read(pid, &identity))
            continue;
        last = pid;
        rule = rule_find(screening->rules, screening->rule_count, &identity);
        if (rule)
            screening->pids[i] = is_worth_tracing(screening, rule, pid) ? pid : 0;
        else if (asked > 0 && can_change && identity.exe[0])
            screening->pids[i] = -pid;
    }
}

struct pid_set {
    size_t count;
    bool all;
    pid_t pids[PIDS_MAX];
};

struct discovery {
    struct manager *manager;
    const struct config *config;
    struct session_listener listener;
    struct watch *watch;
    sd_event_source *notices;
    sd_event_source *gather_timer;
    sd_event_source *recheck_timer;
    struct pid_set pending; /* negative for a recheck */
    struct pid_set unmatched;
    uint64_t gather_us;
    uint64_t watched_since_ns; /* by CLOCK_BOOTTIME, as the start of a process is */
    uint64_t watches;
    bool told_unmet[CONFIG_RULES_MAX + 1]; /* by rule */
    bool screening;
    bool stopped;
    struct {
        pid_t pid;
        uint64_t start_ticks;
    } declined[DECLINED_MAX];
    size_t declined_count;
};

static void add_pid(struct pid_set *set, pid_t pid)
{
    if (set->count == PIDS_MAX)
        set->all = true;
    else if (!set->count || set->pids[set->count - 1] != pid)
        set->pids[set->count++] = pid;
}

static void add_noticed(void *set, const struct notice *notice)
{
    add_pid(set, notice->pid);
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

static const struct rule *rule_for(const struct discovery *discovery,
                                   const struct identity *identity)
{
    const struct config *config = discovery->config;

    return rule_find(config->rules, config->rule_count, identity);
}

/* A process that began under its rule is expected whole, so the time until now lowers coverage. */
static void count_late_start(const struct discovery *discovery, struct session *session)
{
    uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
    uint64_t born_ns = session_identity(session)->start_ticks * tick_ns;
    const struct trace_options *options = session_options(session);

    if ((options->wanted.count || options->http) && born_ns + tick_ns > discovery->watched_since_ns)
        attachment_backdate(session, metric_gain(born_ns, clock_read_ns(CLOCK_BOOTTIME)));
}

struct attaching {
    struct waiter waiter;
    struct discovery *discovery;
};

static void on_probed(struct waiter *waiter, struct session *session, const struct failure *failure)
{
    struct discovery *discovery = ((struct attaching *)waiter)->discovery;
    char service[RULE_TEXT_MAX];
    struct manager *manager = session_manager(session);
    const struct rule *rule = rule_for(discovery, session_identity(session));

    free(waiter);
    manager->work--;
    if (failure && failure->code != -ESRCH)
        log_error("%s", failure->message);
    /* The process or the rules may have changed meanwhile. */
    if (!failure && rule && session_has_figures(session) && !attachment_span(session) &&
        !manager->stopping) {
        rule_service(rule, session_identity(session), service);
        attachment_begin(session, &(struct attach_request){0, rule->name, service,
                                                           rule->options.max_overhead_percent,
                                                           &rule->options});
        count_late_start(discovery, session);
    }
}

static void take(struct discovery *discovery, pid_t pid)
{
    struct manager *manager = discovery->manager;
    struct session *session;
    struct trace_options options;
    struct identity identity;
    const struct rule *rule;
    struct failure failure;
    struct attaching *attaching;
    int error;

    if (attachment_find(manager, pid) || identity_read(pid, &identity) ||
        is_declined(discovery, &identity))
        return;
    rule = rule_for(discovery, &identity);
    if (!rule)
        return;
    options = rule->options;
    error = manager_trace(manager, pid, &options, &session, &failure);
    /* After a reload, the old rule's session may still be winding up. */
    if (error == -EBUSY && !session_is_wanted(session)) {
        discovery_notice(discovery, pid);
        return;
    }
    if (error == -EBUSY) {
        log_info("process %d keeps the options of the measurement that is under way", pid);
        trace_options_drop_refusable(&options);
        error = manager_trace(manager, pid, &options, &session, &failure);
    }
    if (error) {
        if (error != -ESRCH)
            log_error("rule %s: %s", rule->name, failure.message);
        return;
    }
    attaching = memory_zeroed(1, sizeof(*attaching));
    *attaching = (struct attaching){{.ready = on_probed}, discovery};
    manager->work++;
    session_wait(session, WAIT_PROBES, &attaching->waiter);
}

static void begin_screening(struct discovery *discovery);

static void finish_screening(struct job *job)
{
    struct screening *screening = (struct screening *)job;
    struct discovery *discovery = screening->discovery;

    for (size_t i = 0; !discovery->stopped && i < screening->count; i++) {
        if (screening->pids[i] > 0) {
            take(discovery, screening->pids[i]);
        } else if (screening->pids[i] < 0) {
            add_pid(&discovery->unmatched, screening->pids[i]);
            timer_ensure(discovery->recheck_timer, RECHECK_US);
        }
    }
    if (screening->watch == discovery->watches)
        memcpy(discovery->told_unmet, screening->told_unmet, sizeof(screening->told_unmet));
    free(screening->rules);
    free(screening->pids);
    free(screening);
    discovery->screening = false;
    begin_screening(discovery);
    discovery->manager->work--;
}

static void begin_screening(struct discovery *discovery)
{
    const struct config *config = discovery->config;
    struct pid_set *pending = &discovery->pending;
    struct screening *screening;

    if (discovery->screening || discovery->stopped || !(pending->count || pending->all))
        return;
    screening = memory_zeroed(1, sizeof(*screening));
    *screening = (struct screening){.job = {.run = run_screening, .done = finish_screening},
                                    .discovery = discovery,
                                    .cache = discovery->manager->target_cache,
                                    .rules = memory_zeroed(config->rule_count, sizeof(struct rule)),
                                    .rule_count = config->rule_count,
                                    .everyone = pending->all,
                                    .watch = discovery->watches};
    memcpy(screening->told_unmet, discovery->told_unmet, sizeof(screening->told_unmet));
    memcpy(screening->rules, config->rules, config->rule_count * sizeof(struct rule));
    if (!pending->all) {
        screening->count = pending->count;
        screening->pids = memory_zeroed(screening->count, sizeof(*screening->pids));
        memcpy(screening->pids, pending->pids, screening->count * sizeof(*screening->pids));
    }
    pending->count = 0;
    pending->all = false;
    discovery->screening = true;
    discovery->manager->work++;
    pool_submit(discovery->manager->workers, &screening->job);
}

static int on_notices(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct discovery *discovery = context;

    (void)fd, (void)events;
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    timer_ensure(discovery->gather_timer, discovery->gather_us);
    return 0;
}

static int on_gathered(sd_event_source *source, uint64_t due_us, void *context)
{
    struct discovery *discovery = context;

    (void)source, (void)due_us;
    if (!discovery->watch)
        return 0;
    sd_event_source_set_enabled(discovery->notices, SD_EVENT_ON);
    if (!watch_read(discovery->watch, add_noticed, &discovery->pending))
        discovery->pending.all = true;
    begin_screening(discovery);
    return 0;
}

static int on_recheck(sd_event_source *source, uint64_t due_us, void *context)
{
    struct discovery *discovery = context;

    (void)source, (void)due_us;
    for (size_t i = 0; i < discovery->unmatched.count; i++)
        add_pid(&discovery->pending, discovery->unmatched.pids[i]);
    discovery->unmatched.count = 0;
    begin_screening(discovery);
    return 0;
}

static void unwatch(struct discovery *discovery)
{
    discovery->notices = sd_event_source_disable_unref(discovery->notices);
    watch_close(discovery->watch);
    discovery->watch = NULL;
}

/* The screening of everyone comes after the watch begins, so that no process falls between them. */
static int watch_and_screen(struct discovery *discovery, struct failure *failure)
{
    struct manager *manager = discovery->manager;
    int error;

    unwatch(discovery);
    if (!discovery->config->rule_count || discovery->stopped)
        return 0;
    discovery->gather_us = GATHER_US;
    for (size_t i = 0; i < discovery->config->rule_count; i++) {
        if (discovery->config->rules[i].options.wanted.count)
            discovery->gather_us = GATHER_BRIEFLY_US;
    }
    discovery->watched_since_ns = clock_read_ns(CLOCK_BOOTTIME);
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
    begin_screening(discovery);
    return 0;
}

/* Keeps the figures of a process whose rule, by whatever name, still asks for the same. */
static void review(const struct discovery *discovery, struct session *session)
{
    const struct rule *rule = rule_for(discovery, session_identity(session));
    char service[RULE_TEXT_MAX];
    struct trace_options options;

    attachment_options(session, &options);
    if (rule && trace_options_same(&rule->options, &options)) {
        rule_service(rule, session_identity(session), service);
        if (strcmp(service, attachment_service(session)) == 0) {
            attachment_change_rule(session, rule->name, rule->options.max_overhead_percent);
            return;
        }
    }
    attachment_end(session);
}

int discovery_reload(struct discovery *discovery, struct failure *failure)
{
    struct session *session;

    discovery->declined_count = 0;
    for (session = discovery->manager->sessions; session; session = session_next(session)) {
        if (attachment_span(session) && attachment_rule(session)[0] &&
            session_is_tracing(session)) {
            session_refresh_identity(session);
            review(discovery, session);
        }
    }
    return watch_and_screen(discovery, failure);
}

static void on_cpus_changed(void *discovery, struct session *none)
{
    struct failure failure;

    (void)none;
    if (watch_and_screen(discovery, &failure))
        log_error("%s", failure.message);
}

int discovery_new(struct manager *manager, const struct config *config, struct discovery **result)
{
    struct discovery *discovery = *result = memory_zeroed(1, sizeof(*discovery));

    discovery->manager = manager;
    discovery->config = config;
    discovery->listener = (struct session_listener){.on[SESSION_CPUS_CHANGED] = on_cpus_changed,
                                                    .context = discovery};
    manager_listen(manager, &discovery->listener);
    return timer_new(manager->loop, 100, on_gathered, discovery, &discovery->gather_timer)
               ?: timer_new(manager->loop, 0, on_recheck, discovery, &discovery->recheck_timer);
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
    timer_ensure(discovery->gather_timer, GATHER_US);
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
    sd_event_source_disable_unref(discovery->recheck_timer);
    free(discovery);
}
