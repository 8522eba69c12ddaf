#include "runtime/ghc/strings.h"

#include <string.h>

#include "runtime/ghc/sweep.h"

#define STRING_BYTES_MAX 128

uint64_t strings_find(const struct binary *binary, const char *ending)
{
    uint64_t address;
    char byte;

    if (sweep_search(binary, SWEEP_CONSTANTS, ending, strlen(ending) + 1, &address) != 1)
        return 0;
    for (size_t i = 0; i < STRING_BYTES_MAX; i++, address--) {
        if (binary_read(binary, address - 1, &byte, 1) != 1 || byte == '\0')
            return address;
    }
    return 0;
}

bool strings_is(const struct binary *binary, uint64_t address, const char *text)
{
    char found[STRING_BYTES_MAX];
    size_t size = strlen(text) + 1;

    return address && size <= sizeof(found) && binary_read(binary, address, found, size) == size &&
           memcmp(found, text, size) == 0;
}
