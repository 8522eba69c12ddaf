/* Prints perfctl's name for the code at each address on stdin, in the file that it is given. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "stacks/origins.h"

int main(int argc, char **argv)
{
    struct elf_file *file = argc == 2 ? elf_file_open(open(argv[1], O_RDONLY)) : NULL;
    struct symbols symbols = {0};
    char line[64];

    if (!file)
        return 1;
    symbols_read(&symbols, file, NULL);

    struct origins *origins = origins_open(file, &symbols);

    while (fgets(line, sizeof(line), stdin)) {
        uint64_t address = strtoull(line, NULL, 10);
        char *name = origins_find_haskell(origins, address);

        puts(origins_find_runtime(origins, address, true) ?: name ?: "-");
        free(name);
    }
    origins_close(origins);
    symbols_clear(&symbols);
    elf_file_close(file);
    return 0;
}
