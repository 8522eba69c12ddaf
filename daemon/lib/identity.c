#include "lib/identity.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/memory.h"
#include "lib/proc.h"

#define DELETED " (deleted)"
#define CONTAINER_ID_DIGITS 64
#define FIELDS_FROM_STATE_TO_START 19

static bool ends_with(const char *text, size_t length, const char *suffix)
{
    return length > strlen(suffix) &&
           memcmp(text + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

void identity_parse_cgroups(const char *text, struct identity *identity)
{
    /* Where both hierarchies are mounted, systemd's own is the one that names units. */
    const char *line = strstr(text, ":name=systemd:"), *path = "";

    if (line)
        path = line + strlen(":name=systemd:");
    else if (strncmp(text, "0::", 3) == 0)
        path = text + 3;
    else if ((line = strstr(text, "\n0::")))
        path = line + 4;
    snprintf(identity->cgroup, sizeof(identity->cgroup), "%.*s", (int)strcspn(path, "\n"), path);

    identity->unit[0] = identity->container[0] = '\0';
    for (const char *part = identity->cgroup; *part; part += *part == '/') {
        size_t length = strcspn(part, "/");

        if (ends_with(part, length, ".service") || ends_with(part, length, ".scope"))
            snprintf(identity->unit, sizeof(identity->unit), "%.*s", (int)length, part);
        for (size_t i = 0; i + CONTAINER_ID_DIGITS <= length; i++) {
            if (strspn(part + i, "0123456789abcdef") == CONTAINER_ID_DIGITS)
                snprintf(identity->container, sizeof(identity->container), "%.12s", part + i);
        }
        part += length;
    }
}

/* Gives the effective id, and returns whether the real and saved ones are the same. */
static bool parse_ids(const char *status, const char *heading, unsigned *effective)
{
    const char *line = strstr(status, heading);
    unsigned long ids[3];
    char *at;

    *effective = 0;
    if (!line)
        return false;
    at = (char *)line + strlen(heading);
    for (size_t i = 0; i < ARRAY_LENGTH(ids); i++)
        ids[i] = strtoul(at, &at, 10);
    *effective = ids[1];
    return ids[0] == ids[1] && ids[1] == ids[2];
}

static bool read_rights(int thread, struct identity *identity)
{
    char text[8192];
    const char *capabilities;
    struct stat status;
    bool one_user, one_group;

    if (file_read_text(thread, "status", text, sizeof(text)) ||
        fstatat(thread, "status", &status, 0) < 0)
        return false;
    one_user = parse_ids(text, "\nUid:", &identity->uid);
    one_group = parse_ids(text, "\nGid:", &identity->gid);
    capabilities = strstr(text, "\nCapPrm:");
    /* The files of a process that is not dumpable belong to root. */
    identity->plain = one_user && one_group && status.st_uid == identity->uid && capabilities &&
                      strtoull(capabilities + strlen("\nCapPrm:"), NULL, 16) == 0;
    identity->user_namespace = fstatat(thread, "ns/user", &status, 0) == 0 ? status.st_ino : 0;
    return true;
}

static bool read_origin(int process, struct identity *identity)
{
    char text[1024];
    const char *name, *field;

    file_read_text(process, "stat", text, sizeof(text));
    name = strchr(text, '(');
    field = strrchr(text, ')');
    if (!name || !field || field < name || strlen(field) < 4)
        return false;
    snprintf(identity->comm, sizeof(identity->comm), "%.*s", (int)(field - name - 1), name + 1);
    identity->parent = (pid_t)strtol(field + 4, NULL, 10);
    field++;
    for (int i = 0; field && i < FIELDS_FROM_STATE_TO_START; i++)
        field = strchr(field + 1, ' ');
    identity->start_ticks = field ? strtoull(field, NULL, 10) : 0;
    return field != NULL;
}

static void read_place(int thread, struct identity *identity)
{
    ssize_t length = readlinkat(thread, "exe", identity->exe, sizeof(identity->exe) - 1);
    char text[8192];

    if (length > 0 && ends_with(identity->exe, length, DELETED))
        length -= strlen(DELETED);
    identity->exe[length > 0 ? length : 0] = '\0';
    file_read_text(thread, "cgroup", text, sizeof(text));
    identity_parse_cgroups(text, identity);
}

/* All is read through one directory, which stays with its process if the pid is reused. */
int identity_read(pid_t pid, struct identity *identity)
{
    SCOPED_FD process = -1;
    SCOPED_FD thread = -1;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d", pid);
    process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return errno == ENOENT ? -ESRCH : -errno;

    pid_t tid = proc_live_thread(pid);

    if (tid < 0)
        return tid;
    snprintf(path, sizeof(path), "task/%d", tid);
    thread = openat(process, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    identity->pid = pid;
    if (thread < 0 || !read_origin(process, identity) || !read_rights(thread, identity))
        return -ESRCH;
    read_place(thread, identity);
    return 0;
}

uint64_t identity_namespace(pid_t pid, const char *kind)
{
    struct stat status;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

pid_t *identity_list_pids(size_t *count)
{
    DIR *directory = opendir("/proc");
    size_t capacity = 256;
    pid_t *pids = memory_zeroed(capacity, sizeof(*pids));

    *count = 0;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (*count == capacity)
            pids = memory_resize(pids, capacity *= 2, sizeof(*pids));
        if (pid > 0)
            pids[(*count)++] = pid;
    }
    if (directory)
        closedir(directory);
    return pids;
}
