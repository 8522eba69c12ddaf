#include "kernel/hooks.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "http.skel.h"
#include "kernel/doctor.h"
#include "kernel/sampler.h"
#include "lib/budget.h"
#include "lib/clock.h"
#include "lib/memory.h"

#define PROGRAMS_MAX 16

struct hooks {
    struct kernel *kernel;
    pthread_mutex_t lock;
    struct http_bpf *bpf; /* stays once it is loaded, since the guard's bursts come and go */
    size_t budget_bytes;
    struct held_set {
        unsigned holds;
        size_t link_count;
        struct bpf_link *links[PROGRAMS_MAX];
    } sets[HOOK_SETS];
};

struct hooks *hooks_new(struct kernel *kernel)
{
    struct hooks *hooks = memory_zeroed(1, sizeof(*hooks));

    hooks->kernel = kernel;
    pthread_mutex_init(&hooks->lock, NULL);
    return hooks;
}

static void detach(struct held_set *set)
{
    while (set->link_count)
        bpf_link__destroy(set->links[--set->link_count]);
}

static void unload(struct hooks *hooks)
{
    http_bpf__destroy(hooks->bpf);
    hooks->bpf = NULL;
    budget_return(hooks->budget_bytes);
    hooks->budget_bytes = 0;
}

void hooks_free(struct hooks *hooks)
{
    if (!hooks)
        return;
    for (size_t i = 0; i < HOOK_SETS; i++)
        detach(&hooks->sets[i]);
    unload(hooks);
    pthread_mutex_destroy(&hooks->lock);
    free(hooks);
}

static bool begins_with(const struct bpf_program *program, const char *prefix)
{
    return strncmp(bpf_program__name(program), prefix, strlen(prefix)) == 0;
}

/* A kernel can be without IPv6, for one. */
static void choose_programs(struct http_bpf *bpf, const struct kernel_features *has)
{
    struct btf *btf = has->socket_tracepoints ? NULL : btf__load_vmlinux_btf();
    struct bpf_program *program;

    bpf_object__for_each_program(program, bpf->obj) {
        const char *place = strchr(bpf_program__section_name(program), '/') + 1;

        if (begins_with(program, "tracepoint_"))
            bpf_program__set_autoload(program, has->socket_tracepoints);
        else if (begins_with(program, "function_"))
            bpf_program__set_autoload(program,
                                      btf && btf__find_by_name_kind(btf, place, BTF_KIND_FUNC) > 0);
    }
    bpf_program__set_autoload(bpf->progs.on_system_call, has->system_call_tracepoint);
    btf__free(btf);
}

static int load(struct hooks *hooks, struct failure *failure)
{
    const struct kernel_features *has = kernel_features(hooks->kernel);
    int error = features_check_sockets(has, failure);

    if (error)
        return error;
    hooks->bpf = SKELETON_OPEN(http_bpf);
    error = hooks->bpf ? 0 : -errno;
    if (hooks->bpf) {
        hooks->bpf->rodata->cpu_slots = kernel_cpu_slots(hooks->kernel);
        hooks->bpf->rodata->pid_namespace = kernel_pid_namespace();
        hooks->bpf->rodata->has_counter_times = kernel_has_counter_times(hooks->kernel);
        choose_programs(hooks->bpf, has);
        error = sampler_load_verified(hooks->kernel, hooks->bpf->skeleton, &hooks->budget_bytes);
    }
    if (!error)
        return 0;
    unload(hooks);
    if (error == -EDQUOT)
        return budget_refuse(failure, "--http");
    return failure_set(failure, -EIO,
                       "the kernel refused the BPF programs of --http (%s); perfd's log says why",
                       strerror(-error));
}

static int attach(struct hooks *hooks, unsigned index, struct failure *failure)
{
    struct held_set *set = &hooks->sets[index];
    struct http_bpf *bpf = hooks->bpf;
    struct bpf_program *program;

    bpf_object__for_each_program(program, bpf->obj) {
        unsigned own = program == bpf->progs.on_system_call ? HOOKS_CLOSES : HOOKS_SOCKETS;

        if (own != 1U << index || !bpf_program__autoload(program))
            continue;
        set->links[set->link_count] = bpf_program__attach(program);
        if (!set->links[set->link_count]) {
            failure_set(failure, -EIO, "cannot attach to %s for --http: %s",
                        bpf_program__section_name(program), strerror(errno));
            detach(set);
            return failure->code;
        }
        set->link_count++;
    }
    if (1U << index == HOOKS_SOCKETS) {
        bpf->bss->hooked_ns = clock_now_ns();
    } else if (set->link_count) {
        bpf->bss->sees_closes = bpf->bss->missed_closes = true;
        close(-1); /* The hook looks for those at the next close on the host. */
    }
    return 0;
}

static void release(struct hooks *hooks, unsigned sets)
{
    for (unsigned i = 0; i < HOOK_SETS; i++) {
        if (!(sets & 1U << i) || --hooks->sets[i].holds)
            continue;
        if (1U << i == HOOKS_CLOSES)
            hooks->bpf->bss->sees_closes = false;
        detach(&hooks->sets[i]);
    }
}

int hooks_hold(struct hooks *hooks, pid_t pid, unsigned sets, struct failure *failure)
{
    unsigned held = 0;
    int error;

    pthread_mutex_lock(&hooks->lock);
    error = hooks->bpf ? 0 : load(hooks, failure);
    for (unsigned i = 0; !error && i < HOOK_SETS; i++) {
        if (!(sets & 1U << i))
            continue;
        error = hooks->sets[i].holds ? 0 : attach(hooks, i, failure);
        hooks->sets[i].holds += !error;
        held |= error ? 0 : 1U << i;
    }
    if (error)
        release(hooks, held);
    else
        hooks->bpf->bss->hooked_pids[pid % HOOKED_PIDS]++;
    pthread_mutex_unlock(&hooks->lock);
    return error;
}

void hooks_release(struct hooks *hooks, pid_t pid, unsigned sets)
{
    pthread_mutex_lock(&hooks->lock);
    hooks->bpf->bss->hooked_pids[pid % HOOKED_PIDS]--;
    release(hooks, sets);
    pthread_mutex_unlock(&hooks->lock);
}

void hooks_begin_following(struct hooks *hooks)
{
    __atomic_store_n(&hooks->bpf->bss->followed_ns, clock_now_ns(), __ATOMIC_RELEASE);
}
