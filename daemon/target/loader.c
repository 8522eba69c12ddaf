/* The empty function that the dynamic loaders of glibc and musl call for debuggers. */
#include <string.h>

#include "target/findings.h"
#include "target/symbols.h"

void loader_find(const struct finder_input *input, struct findings *findings)
{
    static const unsigned char endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    const struct binary *binary = input->binary;
    struct symbol hook = {.name = "_dl_debug_state"};
    unsigned char code[sizeof(endbr64)] = {0};

    if (binary->has_interpreter || !symbols_find(binary, SHT_DYNSYM, &hook, 1) || !hook.address)
        return;
    binary_read(binary, hook.address, code, sizeof(code));
    if (binary->machine == EM_X86_64 && memcmp(code, endbr64, sizeof(code)) == 0)
        hook.address += sizeof(endbr64);

    /* The instruction is a return, which the kernel emulates on arm64 only. */
    struct site site = {.kind = SITE_LOADER, .stepped = binary->machine == EM_X86_64};

    findings_add_site(findings, binary, hook.address, site);
}
