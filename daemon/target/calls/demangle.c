#include "target/calls/demangle.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <linux/audit.h>

#ifdef __aarch64__
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#endif

#define ALLOW(call)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

#define CUT "..."

struct text {
    char bytes[NAME_BYTES_MAX];
    uint16_t length;
    jmp_buf overflow;
};

static bool is_mangled(const char *text)
{
    return text[0] == '_' && (text[1] == 'Z' || text[1] == 'R');
}

/* A short name can stand for an enormous one, so this does not wait for its end. */
static void append(const char *part, size_t length, void *context)
{
    struct text *text = context;
    size_t room = sizeof(text->bytes) - sizeof(CUT) - text->length;

    memcpy(text->bytes + text->length, part, MIN(length, room));
    text->length += MIN(length, room);
    if (length > room)
        longjmp(text->overflow, 1);
}

/* Rust's older scheme is also valid C++, so Rust comes first. Its names may hold dots. */
static void demangle(const char *symbol, int options, struct text *text)
{
    char bare[NAME_BYTES_MAX];
    const char *suffix = strstr(symbol, ".llvm.");

    snprintf(bare, sizeof(bare), "%.*s", suffix ? (int)(suffix - symbol) : NAME_BYTES_MAX, symbol);
    text->length = 0;
    if (setjmp(text->overflow)) {
        memcpy(text->bytes + text->length, CUT, sizeof(CUT));
        text->length = options & DMGL_PARAMS ? 0 : text->length + strlen(CUT);
        return;
    }
    if (rust_demangle_callback(bare, 0, append, text))
        return;
    text->length = 0;
    bare[strcspn(bare, ".")] = '\0';
    /* Its own limit would leave out every symbol of more than 1,024 bytes. */
    if (!cplus_demangle_v3_callback(bare, options | DMGL_NO_RECURSE_LIMIT, append, text))
        text->length = 0;
}

/* perfd steers its probes through memory that it shares with the kernel, and a child inherits. */
static bool unmap_shared_memory(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    bool done = maps != NULL;
    char *line = NULL, *field;
    size_t size = 0;

    while (done && getline(&line, &size, maps) > 0) {
        uintptr_t start = strtoull(line, &field, 16), end = strtoull(field + 1, &field, 16);

        if (field[4] == 's')
            done = syscall(SYS_munmap, start, end - start) == 0;
    }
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

    return dup2(answers_fd, STDIN_FILENO) == STDIN_FILENO && close_range(1, ~0U, 0) == 0 &&
           unmap_shared_memory() && setrlimit(RLIMIT_CPU, &cpu) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* For each mangled name, two texts, each after its length. */
__attribute__((noreturn)) static void answer(const struct names *names, int answers_fd)
{
    static const int options[] = {DMGL_ANSI, DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP};
    char buffer[16 * NAME_BYTES_MAX];
    size_t used = 0;
    struct text text;

    if (!confine(answers_fd))
        _exit(errno);
    for (size_t i = 0; i < 2 * names->count; i++) {
        if (!is_mangled(names->items[i / 2].text))
            continue;
        demangle(names->items[i / 2].text, options[i % 2], &text);
        if (used + sizeof(text.length) + text.length > sizeof(buffer)) {
            if (write(STDIN_FILENO, buffer, used) != (ssize_t)used)
                _exit(errno);
            used = 0;
        }
        memcpy(buffer + used, &text.length, sizeof(text.length));
        memcpy(buffer + used + sizeof(text.length), text.bytes, text.length);
        used += sizeof(text.length) + text.length;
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
