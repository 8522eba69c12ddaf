/* A Haskell program, searched for its packages and modules, and tried as its own debug file. */
#include "stacks/origins.h"
#include "fuzz.h"
#include "patching.h"
#include "stacks/debug_info.h"
#include "stacks/sections.h"

#define ADDRESSES 512

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct elf_file *file = elf_file_open(fuzz_file(data, size));
    struct symbols symbols = {0};
    GElf_Shdr text;

    if (!file)
        return 0;
    symbols_read(&symbols, file, NULL);
    debug_info_belongs_to(file, file);

    struct origins *origins = origins_open(file, &symbols);

    for (uint64_t i = 0; i < ADDRESSES && elf_file_section(file, ".text", &text); i++) {
        uint64_t address = text.sh_addr + text.sh_size / ADDRESSES * i;
        char *name = origins_find_haskell(origins, address);

        REQUIRE(symbols.count || !name || strlen(name) < 2 * (size_t)SECTIONS_NAME_BYTES_MAX);
        origins_find_runtime(origins, address, i % 2);
        free(name);
    }
    origins_close(origins);
    symbols_clear(&symbols);
    elf_file_close(file);
    return 0;
}
