#include "lib/listening.h"

#include <dirent.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/hash.h"
#include "lib/identity.h"

#define SOCKET_LINK "socket:["
#define UNIX_ACCEPTS 0x10000 /* the kernel's __SO_ACCEPTCON */
#define UNIX_STREAM 1
#define FIELDS_MAX 10

struct listening_socket {
    uint64_t inode;
    int port;
    UT_hash_handle hh;
};

static struct listening_socket *find(struct listening_socket *table, uint64_t inode)
{
    struct listening_socket *found;

    HASH_FIND(hh, table, &inode, sizeof(inode), found);
    return found;
}

static void add(struct listening_socket **table, uint64_t inode, int port)
{
    struct listening_socket *entry;

    if (find(*table, inode))
        return;
    entry = memory_zeroed(1, sizeof(*entry));
    entry->inode = inode;
    entry->port = port;
    HASH_ADD(hh, *table, inode, sizeof(inode), entry);
}

/* The kernel lists those that listen first, so a host's connections are never read. */
static bool take_tcp(struct listening *listening, char **fields, size_t count)
{
    const char *colon = count == FIELDS_MAX ? strchr(fields[1], ':') : NULL;

    if (!colon || strtoul(fields[3], NULL, 16) != TCP_LISTEN)
        return false;
    add(&listening->sockets, strtoull(fields[9], NULL, 10), (int)strtol(colon + 1, NULL, 16));
    return true;
}

static bool take_unix(struct listening *listening, char **fields, size_t count)
{
    if (count > 6 && (strtoul(fields[3], NULL, 16) & UNIX_ACCEPTS) &&
        strtoul(fields[4], NULL, 16) == UNIX_STREAM)
        add(&listening->sockets, strtoull(fields[6], NULL, 10), LISTENING_UNIX);
    return true;
}

static bool read_table(struct listening *listening, pid_t pid, const char *name,
                       bool (*take)(struct listening *listening, char **fields, size_t count))
{
    char line[512];
    FILE *file;

    snprintf(line, sizeof(line), "/proc/%d/net/%s", pid, name);
    file = fopen(line, "re");
    if (!file)
        return false;
    for (bool is_heading = true; fgets(line, sizeof(line), file); is_heading = false) {
        char *fields[FIELDS_MAX], *rest = line;
        size_t count = 0;

        while (count < FIELDS_MAX && (fields[count] = strtok_r(NULL, " \n", &rest)))
            count++;
        if (!is_heading && !take(listening, fields, count))
            break;
    }
    fclose(file);
    return true;
}

static void read_namespace(struct listening *listening, pid_t pid)
{
    uint64_t namespace = identity_namespace(pid, "net");

    if (find(listening->namespaces, namespace) || !read_table(listening, pid, "tcp", take_tcp))
        return;
    read_table(listening, pid, "tcp6", take_tcp);
    read_table(listening, pid, "unix", take_unix);
    add(&listening->namespaces, namespace, 0);
}

int listening_port(struct listening *listening, pid_t pid)
{
    const struct dirent *entry;
    bool has_tables = false;
    char text[64];
    int port = -1;
    DIR *fds;

    snprintf(text, sizeof(text), "/proc/%d/fd", pid);
    fds = opendir(text);
    if (!fds)
        return -1;
    for (int seen = 0; seen < LISTENING_FDS_MAX && (entry = readdir(fds)); seen++) {
        ssize_t bytes = readlinkat(dirfd(fds), entry->d_name, text, sizeof(text) - 1);
        const struct listening_socket *found;

        text[bytes > 0 ? bytes : 0] = '\0';
        if (strncmp(text, SOCKET_LINK, strlen(SOCKET_LINK)) != 0)
            continue;
        if (!has_tables)
            read_namespace(listening, pid);
        has_tables = true;
        found = find(listening->sockets, strtoull(text + strlen(SOCKET_LINK), NULL, 10));
        listening->found_unix |= found && found->port == LISTENING_UNIX;
        if (found &&
            (port <= LISTENING_UNIX || (found->port != LISTENING_UNIX && found->port < port)))
            port = found->port;
    }
    closedir(fds);
    return port;
}

void listening_clear(struct listening *listening)
{
    HASH_RELEASE(listening->sockets, free);
    HASH_RELEASE(listening->namespaces, free);
}
