/* Puts a BPF program that only returns on instructions of one process, or on sched_switch. */
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include <bpf/bpf.h>

#include "kernel/uprobe_multi.h"
#include "workload.h"

static int load_program(enum bpf_prog_type type, int attach_type)
{
    static const struct bpf_insn return_zero[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type);
    int program = bpf_prog_load(type, "empty", "Dual MIT/GPL", return_zero, 2, &options);

    CHECK(program >= 0);
    return program;
}

static int uprobe_pmu_type(void)
{
    FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
    char text[16] = "";

    CHECK(file && fgets(text, sizeof(text), file));
    fclose(file);
    return (int)number(text);
}

static void say_whether_links_work(char **arguments)
{
    (void)arguments;
    printf("%s", uprobe_multi_works() ? "true" : "false");
}

/* Takes "link" or "perf", a pid, and offsets in its executable with commas between. */
static void attach(char **arguments)
{
    bool by_link = strcmp(arguments[0], "link") == 0;
    int program = load_program(BPF_PROG_TYPE_KPROBE, by_link ? UPROBE_MULTI_ATTACH_TYPE : 0);
    pid_t pid = (pid_t)number(arguments[1]);
    uint64_t offsets[WORKLOAD_LINE_MAX / 2];
    size_t count = 0;
    char path[32];

    CHECK(pid > 0);
    snprintf(path, sizeof(path), "/proc/%d/exe", pid);
    for (char *word = strtok(arguments[2], ","); word; word = strtok(NULL, ","))
        offsets[count++] = number(word);
    if (by_link)
        CHECK(uprobe_multi_attach(program, path, pid, offsets, NULL, NULL, count) >= 0);
    for (size_t i = 0; !by_link && i < count; i++) {
        struct perf_event_attr attributes = {.size = sizeof(attributes),
                                             .type = uprobe_pmu_type(),
                                             .config1 = (uintptr_t)path,
                                             .config2 = offsets[i]};
        int event = syscall(SYS_perf_event_open, &attributes, pid, -1, -1, 0);

        CHECK(event >= 0 && bpf_link_create(program, event, BPF_PERF_EVENT, NULL) >= 0);
    }
    printf("{}");
}

static void attach_to_switches(char **arguments)
{
    (void)arguments;
    CHECK(bpf_raw_tracepoint_open("sched_switch", load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, 0)) >=
          0);
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"links", 0, say_whether_links_work},
                                              {"attach", 3, attach},
                                              {"switches", 0, attach_to_switches},
                                              {0}};

    return workload_main(argc, argv, commands);
}
