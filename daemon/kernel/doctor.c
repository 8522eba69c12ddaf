#include "kernel/doctor.h"

#include <bpf/bpf.h>
#include <glob.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "kernel/counters.h"
#include "kernel/pmu.h"
#include "support/memory.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define LOCKDOWN_PATH "/sys/kernel/security/lockdown"
#define GOVERNOR_PATHS "/sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor"
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU /* its inode number, which the kernel fixes */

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

static bool read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    bool found = file && fgets(line, size, file);

    if (file)
        fclose(file);
    if (found)
        line[strcspn(line, "\n")] = '\0';
    return found;
}

static void check_kernel(struct check *check)
{
    struct utsname host = {0};
    unsigned long major, minor;
    char *end;

    uname(&host);
    major = strtoul(host.release, &end, 10);
    minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    say(check, "Linux %s on %s", host.release, host.machine);
    if (major < 6 || (major == 6 && minor < 1))
        prescribe(check, CHECK_FAILED, "boot Linux 6.1 or later");
}

static void check_btf(struct check *check)
{
    if (access(BTF_PATH, R_OK) == 0) {
        say(check, "the kernel describes its types in " BTF_PATH);
        return;
    }
    say(check, "cannot read " BTF_PATH);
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

    if (!read_line(LOCKDOWN_PATH, modes, sizeof(modes))) {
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
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing,
                                ARRAY_LENGTH(nothing), NULL);
    struct bpf_prog_info info = {0};
    __u32 bytes = sizeof(info);
    int error = program < 0 ? program : bpf_obj_get_info_by_fd(program, &info, &bytes);

    if (program >= 0)
        close(program);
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
        if (read_line(paths.gl_pathv[i], governor, sizeof(governor)) &&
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
        {"governor", check_governor},     {"JIT", check_jit},
    };
    _Static_assert(ARRAY_LENGTH(all) <= DOCTOR_CHECKS_MAX, "too many checks");

    for (size_t i = 0; i < ARRAY_LENGTH(all); i++) {
        checks[i] = (struct check){.name = all[i].name};
        all[i].examine(&checks[i]);
    }
    return ARRAY_LENGTH(all);
}
