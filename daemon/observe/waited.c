#include "observe/waited.h"

#include <arpa/inet.h>
#include <stdio.h>

#include <perfd/system_calls.h>

#include "lib/memory.h"

static void write_system_call(struct writer *out, uint32_t number)
{
#define NAME_OF_ROW(name) [__NR_##name] = #name,
    static const char *const names[] = {SYSTEM_CALL_ROWS(NAME_OF_ROW, NAME_OF_ROW, NAME_OF_ROW)};
    char text[32];

    snprintf(text, sizeof(text), "system call %u", number);
    write_text(out, "system_call",
               number < ARRAY_LENGTH(names) && names[number] ? names[number] : text);
}

static void write_address(struct writer *out, const struct wait_target *target)
{
    struct in6_addr address;
    char host[INET6_ADDRSTRLEN], text[INET6_ADDRSTRLEN + 16];
    bool mapped, ipv6;

    memcpy(&address, target->name, sizeof(address));
    mapped = target->name_bytes == sizeof(address) && IN6_IS_ADDR_V4MAPPED(&address);
    ipv6 = target->name_bytes == sizeof(address) && !mapped;
    inet_ntop(ipv6 ? AF_INET6 : AF_INET, address.s6_addr + (mapped ? 12 : 0), host, sizeof(host));
    snprintf(text, sizeof(text), ipv6 ? "[%s]:%u" : "%s:%u", host, ntohs(target->port));
    write_text(out, "peer", text);
}

static void write_path(struct writer *out, const struct wait_target *target)
{
    char text[sizeof(target->name) + sizeof("...")] = "";

    memcpy(text, target->name, target->name_bytes);
    /* An abstract address starts with a NUL, and may hold more. */
    for (size_t i = 0; !target->name[0] && i < target->name_bytes; i++)
        text[i] = (char)(text[i] ?: '@');
    if (target->kind != TARGET_UNIX && target->name_bytes == sizeof(target->name) - 1)
        memcpy(text + target->name_bytes, "...", sizeof("..."));
    write_name(out, target->kind == TARGET_UNIX ? "peer" : "name", text);
}

static void write_wait(struct writer *out, const struct wait *wait)
{
    static const char *const objects[TARGET_KINDS] = {[TARGET_TCP] = "tcp",
                                                      [TARGET_UDP] = "udp",
                                                      [TARGET_UNIX] = "unix",
                                                      [TARGET_SOCKET] = "socket",
                                                      [TARGET_PIPE] = "pipe",
                                                      [TARGET_FILE] = "file",
                                                      [TARGET_BLACK_HOLE] = "black_hole"};
    const struct wait_target *target = &wait->target;

    write_open(out, NULL, '{');
    write_text(out, "cause", metric_table[wait->cause].name);
    write_count(out, "count", wait->count);
    write_count(out, "wall_ns", wait->wall_ns);
    if (wait->paused_ns)
        write_count(out, "paused_ns", wait->paused_ns);
    if (wait->system_call)
        write_system_call(out, wait->system_call - 1);
    if (wait->descriptor)
        write_count(out, "descriptor", wait->descriptor - 1);
    if (target->kind)
        write_text(out, "object", objects[target->kind]);
    if (target->name_bytes && (target->kind == TARGET_TCP || target->kind == TARGET_UDP))
        write_address(out, target);
    else if (target->name_bytes)
        write_path(out, target);
    if (wait->waker) {
        write_open(out, "waker", '{');
        write_text(out, "kind", thread_kind_name(THREAD_HASKELL));
        write_count(out, "id", wait->waker);
        write_label(out, wait->waker_label);
        write_close(out, '}');
    }
    write_close(out, '}');
}

void waited_write(struct writer *out, const struct wait *waits, size_t count, bool forks_known)
{
    if (!count)
        return;
    write_open(out, "waits", '[');
    for (size_t i = 0; i < count; i++) {
        if (forks_known || waits[i].cause != METRIC_BLOCKED_FORKS)
            write_wait(out, &waits[i]);
    }
    write_close(out, ']');
}
