#include "binary/demangle.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/demangle.h"
#include "lib/maps.h"

#ifdef __aarch64__
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#endif

#define ALLOW(call)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static bool is_mangled(const char *text)
{
    return text[0] == '_' && (text[1] == 'Z' || text[1] == 'R');
}

/* perfd steers its probes through memory that it shares with the kernel, and a child inherits. */
static bool unmap_shared_memory(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    bool done = maps != NULL;
    struct mapping mapping;
    char *line = NULL;
    size_t size = 0;

    while (done && getline(&line, &size, maps) > 0)
        done = maps_parse(line, &mapping) &&
               (!mapping.shared ||
                syscall(SYS_munmap, mapping.start, mapping.end - mapping.start) == 0);
    free(line);
    if (maps)
        fclose(maps);
    return done;
}

static bool confine(int answers_fd)
{
    static struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(SYS_write),
        ALLOW(SYS_exit_group),
        ALLOW(SYS_sigaltstack), /* which longjmp's checks ask about */
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {sizeof(filter) / sizeof(*filter), filter};
    struct rlimit cpu = {DEMANGLE_CPU_S, DEMANGLE_CPU_S};

    return dup2(answers_fd, STDIN_FILENO) == STDIN_FILENO &&
           syscall(__NR_close_range, 1, ~0U, 0) == 0 && unmap_shared_memory() &&
           setrlimit(RLIMIT_CPU, &cpu) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* For each mangled name, two texts, each after its length. */
__attribute__((noreturn)) static void answer(const struct names *names, int answers_fd)
{
    char buffer[16 * NAME_BYTES_MAX];
    size_t used = 0;
    uint16_t length;

    if (!confine(answers_fd))
        _exit(errno);
    for (size_t i = 0; i < 2 * names->count; i++) {
        if (!is_mangled(names->items[i / 2].text))
            continue;
        if (used + sizeof(length) + NAME_BYTES_MAX > sizeof(buffer)) {
            if (write(STDIN_FILENO, buffer, used) != (ssize_t)used)
                _exit(errno);
            used = 0;
        }
        length = demangle_symbol(names->items[i / 2].text, i % 2, buffer + used + sizeof(length),
                                 NAME_BYTES_MAX);
        memcpy(buffer + used, &length, sizeof(length));
        used += sizeof(length) + length;
    }
    _exit(write(STDIN_FILENO, buffer, used) < 0 ? errno : 0);
}

static bool read_text(FILE *answers, char text[NAME_BYTES_MAX])
{
    uint16_t length;

    if (fread(&length, sizeof(length), 1, answers) != 1 || length >= NAME_BYTES_MAX ||
        fread(text, 1, length, answers) != length)
        return false;
    text[length] = '\0';
    return true;
}

static bool read_answers(FILE *answers, const struct names *names, demangle_visit *visit,
                         void *context)
{
    char brief[NAME_BYTES_MAX], full[NAME_BYTES_MAX];

    for (size_t i = 0; i < names->count; i++) {
        if (!is_mangled(names->items[i].text))
            continue;
        if (!read_text(answers, brief) || !read_text(answers, full))
            return false;
        if (brief[0])
            visit(context, &names->items[i], brief, full[0] ? full : brief);
    }
    return true;
}

int demangle_names(const struct names *names, demangle_visit *visit, void *context)
{
    size_t first = 0;
    int ends[2];

    while (first < names->count && !is_mangled(names->items[first].text))
        first++;
    if (first == names->count)
        return 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;

    pid_t child = fork();
    int error = child < 0 ? -errno : -EBADMSG, status = 0;

    if (child == 0)
        answer(names, ends[1]);
    close(ends[1]);

    FILE *answers = fdopen(ends[0], "r");
    bool complete = answers && child > 0 && read_answers(answers, names, visit, context);

    if (answers)
        fclose(answers);
    else
        close(ends[0]);
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, &status, 0);
    }
    if (WIFEXITED(status) && WEXITSTATUS(status))
        error = -WEXITSTATUS(status);
    return complete ? 0 : error;
}
