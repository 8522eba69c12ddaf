#include "kernel/doctor.h"

#include <errno.h>
#include <glob.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "kernel/counters.h"
#include "kernel/pmu.h"
#include "lib/file.h"
#include "lib/memory.h"

#define LOCKDOWN_PATH "/sys/kernel/security/lockdown"
#define GOVERNOR_PATHS "/sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor"
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU /* its inode number, which the kernel fixes */

/* Each shows as a member of a type in the kernel's interface to user space, which never changes. */
static const struct {
    const char *name;
    const char *type;
    const char *member;
} required[] = {
    {"ring buffers", "bpf_map_type", "BPF_MAP_TYPE_RINGBUF"},
    {"task storage", "bpf_map_type", "BPF_MAP_TYPE_TASK_STORAGE"},
    {"bpf_get_attach_cookie", "bpf_func_id", "BPF_FUNC_get_attach_cookie"},
    {"bpf_task_pt_regs", "bpf_func_id", "BPF_FUNC_task_pt_regs"},
    {"bpf_loop", "bpf_func_id", "BPF_FUNC_loop"},
    {"bpf_copy_from_user_task", "bpf_func_id", "BPF_FUNC_copy_from_user_task"},
    {"iterators over one process", "bpf_iter_link_info", "task"},
};

static bool has_member(const struct btf *btf, const char *type_name, const char *member)
{
    int id = btf__find_by_name(btf, type_name);
    const struct btf_type *type = id > 0 ? btf__type_by_id(btf, id) : NULL;

    if (!type || !(btf_is_enum(type) || btf_is_composite(type)))
        return false;
    for (unsigned i = 0; i < btf_vlen(type); i++) {
        __u32 name = btf_is_enum(type) ? btf_enum(type)[i].name_off : btf_members(type)[i].name_off;

        if (strcmp(btf__name_by_offset(btf, name), member) == 0)
            return true;
    }
    return false;
}

/*
 * Loads a program that names a hash map which is not preallocated. Without BPF's own allocator
 * (Linux 6.1) the verifier WARNs about that in most tracing programs, and so panics some hosts. A
 * perf_event program it refuses quietly instead, and both checks were removed together.
 */
static int try_growing_map(void)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
    SCOPED_FD map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(int), sizeof(int), 1, &options);
    const struct bpf_insn code[] = {
        {.code = BPF_LD | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map},
        {0},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    SCOPED_FD program = -1;

    if (map < 0)
        return map;
    program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "Dual MIT/GPL", code,
                            ARRAY_LENGTH(code), NULL);
    return program < 0 ? program : 0;
}

static bool has_allocator(const struct btf *btf)
{
    int error = try_growing_map();

    if (!error || error == -EINVAL)
        return !error;
    /* The trial was not permitted. This type is the kernel's own, so it is only the second best. */
    return btf__find_by_name_kind(btf, "bpf_mem_alloc", BTF_KIND_STRUCT) > 0;
}

static void add_missing(struct kernel_features *features, const char *name)
{
    size_t length = strlen(features->missing);

    snprintf(features->missing + length, sizeof(features->missing) - length, "%s%s",
             length ? ", " : "", name);
}

static bool has_tracepoint(const struct btf *btf, const char *name)
{
    char type[64];

    snprintf(type, sizeof(type), "btf_trace_%s", name);
    return btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) > 0;
}

bool features_examine(struct kernel_features *features)
{
    struct btf *btf = access(FEATURES_BTF_PATH, R_OK) == 0 ? btf__load_vmlinux_btf() : NULL;

    *features = (struct kernel_features){0};
    if (!btf)
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(required); i++) {
        if (!has_member(btf, required[i].type, required[i].member))
            add_missing(features, required[i].name);
    }
    if (!has_allocator(btf))
        add_missing(features, "safe allocation in probes");
    features->sched_exit = has_tracepoint(btf, "sched_exit_tp");
    features->socket_tracepoints = has_tracepoint(btf, "sock_recv_length") &&
                                   has_tracepoint(btf, "sock_send_length") &&
                                   has_tracepoint(btf, "sk_data_ready");
    features->system_call_tracepoint = has_tracepoint(btf, "sys_enter");
    features->run_delay = has_member(btf, "sched_info", "run_delay");
    btf__free(btf);
    return true;
}

/* Only attaching shows whether the kernel can hook its own functions. The program does nothing. */
static int try_function_hook(void)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                              {.code = BPF_JMP | BPF_EXIT}};
    int function = libbpf_find_vmlinux_btf_id("inet_recvmsg", BPF_TRACE_FENTRY);
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FENTRY,
                .attach_btf_id = function);
    SCOPED_FD program = function < 0 ? function
                                     : bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "Dual MIT/GPL",
                                                     nothing, ARRAY_LENGTH(nothing), &options);
    SCOPED_FD link = program < 0 ? program : bpf_raw_tracepoint_open(NULL, program);

    return link < 0 ? link : 0;
}

int features_check_sockets(const struct kernel_features *features, struct failure *failure)
{
    int error = features->socket_tracepoints ? 0 : try_function_hook();

    if (error)
        return failure_set(failure, -EOPNOTSUPP,
                           "--http needs the tracepoints sock_recv_length and sock_send_length of "
                           "Linux 6.3, or else fentry programs, which this kernel refuses (%s)",
                           strerror(-error));
    return 0;
}

/* Appends to the detail. */
__attribute__((format(printf, 2, 3))) static void say(struct check *check, const char *format, ...)
{
    size_t length = strlen(check->detail);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(check->detail + length, sizeof(check->detail) - length, format, arguments);
    va_end(arguments);
}

static void prescribe(struct check *check, enum check_state state, const char *cure)
{
    check->state = state;
    snprintf(check->cure, sizeof(check->cure), "%s", cure);
}

static void check_kernel(struct check *check)
{
    struct kernel_features features;
    struct utsname host = {0};

    uname(&host);
    say(check, "Linux %s on %s", host.release, host.machine);
    if (!features_examine(&features)) {
        say(check, ", whose features cannot be told without BTF");
        prescribe(check, CHECK_WARNING, "mend what the other checks name");
    } else if (features.missing[0]) {
        say(check, ", whose BPF lacks %s", features.missing);
        prescribe(check, CHECK_FAILED,
                  "boot Linux 6.1 or later, or a kernel with these backported");
    }
}

static void check_btf(struct check *check)
{
    if (access(FEATURES_BTF_PATH, R_OK) == 0) {
        say(check, "the kernel describes its types in " FEATURES_BTF_PATH);
        return;
    }
    say(check, "cannot read " FEATURES_BTF_PATH);
    prescribe(check, CHECK_FAILED,
              "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y; in a container, mount /sys");
}

static void check_uprobes(struct check *check)
{
    if (access(PMU_DIRECTORY "/uprobe/type", R_OK) == 0) {
        say(check, "the kernel can probe programs");
        return;
    }
    say(check, "there is no " PMU_DIRECTORY "/uprobe");
    prescribe(check, CHECK_FAILED,
              "boot a kernel built with CONFIG_UPROBE_EVENTS=y; in a container, mount /sys");
}

static void check_privileges(struct check *check)
{
    static const struct {
        unsigned bit;
        const char *name;
    } needed[] = {
        {CAP_SYS_ADMIN, "CAP_SYS_ADMIN"},
        {CAP_SYS_PTRACE, "CAP_SYS_PTRACE"},
        {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH"},
    };
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    struct stat namespace;

    if (stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != INITIAL_USER_NAMESPACE) {
        say(check, "perfd is in a user namespace, where no capability allows tracing");
        prescribe(check, CHECK_FAILED, "run perfd as root on the host, without PrivateUsers=");
        return;
    }
    syscall(SYS_capget, &header, held);
    for (size_t i = 0; i < ARRAY_LENGTH(needed); i++) {
        if (!(held[CAP_TO_INDEX(needed[i].bit)].effective & CAP_TO_MASK(needed[i].bit)))
            say(check, "%s %s", check->detail[0] ? "," : "perfd lacks", needed[i].name);
    }
    if (check->detail[0])
        prescribe(check, CHECK_FAILED, "run perfd as root, or grant it these capabilities");
    else
        say(check, "perfd has CAP_SYS_ADMIN, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
}

static void check_lockdown(struct check *check)
{
    char modes[128];

    if (!file_read_line(LOCKDOWN_PATH, modes, sizeof(modes))) {
        say(check, "the kernel reports none");
    } else if (strstr(modes, "[confidentiality]")) {
        say(check, "confidentiality mode forbids BPF to read the kernel's memory");
        prescribe(check, CHECK_FAILED, "boot with lockdown=integrity, or without lockdown");
    } else {
        say(check, strstr(modes, "[integrity]") ? "integrity mode, which allows tracing" : "off");
    }
}

/* By a real load, since the switch cannot be read from another network namespace. */
static void check_jit(struct check *check)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                              {.code = BPF_JMP | BPF_EXIT}};
    SCOPED_FD program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing,
                                      ARRAY_LENGTH(nothing), NULL);
    struct bpf_prog_info info = {0};
    __u32 bytes = sizeof(info);
    int error = program < 0 ? program : bpf_obj_get_info_by_fd(program, &info, &bytes);

    if (error) {
        say(check, "cannot load a BPF program to find out: %s", strerror(-error));
        prescribe(check, CHECK_WARNING, "mend what the other checks name");
    } else if (info.jited_prog_len) {
        say(check, "the kernel compiles BPF programs");
    } else {
        say(check, "the kernel only interprets BPF programs, and cannot run perfd's that way");
        prescribe(check, CHECK_FAILED, "run `sysctl net.core.bpf_jit_enable=1`");
    }
}

static void check_http(struct check *check)
{
    struct kernel_features features;
    struct failure failure;

    features_examine(&features);
    if (features_check_sockets(&features, &failure)) {
        say(check, "%s", failure.message);
        prescribe(check, CHECK_WARNING, "boot Linux 6.3 or later, or mark the requests");
    } else if (!features.system_call_tracepoint) {
        say(check, "--http works, but cannot see that a UNIX socket is closed");
        prescribe(check, CHECK_WARNING, "boot a kernel built with CONFIG_FTRACE_SYSCALLS=y");
    } else {
        say(check, "--http can hook sockets with %s",
            features.socket_tracepoints ? "tracepoints" : "fentry programs");
    }
}

static void check_pmu(struct check *check)
{
    char reason[COUNTER_REASON_MAX];
    struct event_list basics;
    struct failure failure;
    struct pmus pmus;

    pmu_scan(PMU_DIRECTORY, &pmus);
    if (pmus.count == 0) {
        say(check, "this machine has no hardware counters; times and software events work");
        prescribe(check, CHECK_WARNING,
                  "for cycles and instructions, turn on the hypervisor's virtual PMU or use bare "
                  "metal");
        return;
    }
    events_parse("cycles,instructions", &basics, &failure);
    for (size_t i = 0; i < basics.count; i++) {
        if (!counters_probe(&basics.events[i], reason)) {
            say(check, "%s: %s", basics.events[i].name, reason);
            prescribe(check, CHECK_WARNING,
                      "check perfd's privileges and, in a virtual machine, the hypervisor's PMU "
                      "settings; `perfctl events` lists what counts");
            return;
        }
    }
    say(check, "cycles and instructions count on");
    for (size_t i = 0; i < pmus.count; i++)
        say(check, "%s %s", i ? "," : "", pmus.list[i].name);
}

static void check_governor(struct check *check)
{
    char governor[64];
    glob_t paths = {0};

    glob(GOVERNOR_PATHS, 0, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc && check->state == CHECK_OK; i++) {
        if (file_read_line(paths.gl_pathv[i], governor, sizeof(governor)) &&
            strcmp(governor, "performance") != 0) {
            say(check, "%s varies the clock speed, and so the time that the same work takes",
                governor);
            prescribe(check, CHECK_WARNING,
                      "for steadier times, run `cpupower frequency-set -g performance`");
        }
    }
    if (check->state == CHECK_OK)
        say(check,
            paths.gl_pathc ? "performance" : "none: this kernel does not set the clock speed");
    globfree(&paths);
}

size_t doctor_examine(struct check checks[DOCTOR_CHECKS_MAX])
{
    static const struct {
        const char *name;
        void (*examine)(struct check *check);
    } all[] = {
        {"kernel", check_kernel},         {"BTF", check_btf},           {"uprobes", check_uprobes},
        {"privileges", check_privileges}, {"lockdown", check_lockdown}, {"PMU", check_pmu},
        {"governor", check_governor},     {"JIT", check_jit},           {"HTTP", check_http},
    };
    _Static_assert(ARRAY_LENGTH(all) <= DOCTOR_CHECKS_MAX, "too many checks");

    for (size_t i = 0; i < ARRAY_LENGTH(all); i++) {
        checks[i] = (struct check){.name = all[i].name};
        all[i].examine(&checks[i]);
    }
    return ARRAY_LENGTH(all);
}
