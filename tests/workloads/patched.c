/* A program whose code in memory is not what its file holds. */
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

long hooked(long value), bump(void);

long counter;

/* An entry's probe goes on the push, which is inside the jump that a hook writes. */
#ifdef __x86_64__
__asm__(".pushsection .text\n.balign 64\n.type hooked, @function\n"
        "hooked: mov %rdi, %rax; push %rbx; pop %rbx; ret\n.size hooked, . - hooked\n.popsection");
#else
__attribute__((noinline)) long hooked(long value)
{
    return value;
}
#endif

/* Without -fPIC, its first instruction holds the counter's address. */
__attribute__((noinline)) long bump(void)
{
    return ++counter;
}

static long hook(long value)
{
    return -value;
}

static void protect(int protection)
{
    uintptr_t page_bytes = sysconf(_SC_PAGESIZE);

    CHECK(mprotect((char *)hooked - (uintptr_t)hooked % page_bytes, page_bytes, protection) == 0);
}

static void unlock(char **arguments)
{
    (void)arguments;
    protect(PROT_READ | PROT_WRITE | PROT_EXEC);
    printf("{}");
}

static void install_hook(char **arguments)
{
    unsigned char jump[5] = {0xe9};
    int32_t distance = (int32_t)((intptr_t)hook - (intptr_t)hooked - (intptr_t)sizeof(jump));

    memcpy(jump + 1, &distance, sizeof(distance));
    unlock(arguments);
    memcpy((void *)hooked, jump, sizeof(jump));
    protect(PROT_READ | PROT_EXEC);
}

static void call(char **arguments)
{
    (void)arguments;
    printf("[%ld, %ld]", hooked(7), bump());
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"unlock", 0, unlock}, {"hook", 0, install_hook}, {"call", 0, call}, {0}};

    return workload_main(argc, argv, commands);
}
