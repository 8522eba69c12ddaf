/* An ELF file, through every finder and the code scanner. Each site lies inside the file. */
#include "fuzz.h"
#include "runtime/native/search.h"

#define PATCH_BYTES 32
#define HEADERS_BYTES 2048

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* Changes bytes in place, since an insertion spoils every offset. Headers are at both ends. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (size < HEADERS_BYTES + PATCH_BYTES || seed % 64 == 0)
        return LLVMFuzzerMutate(data, size, max_size);

    size_t last = size - PATCH_BYTES, near = rand_r(&seed) % HEADERS_BYTES;

    if (seed % 4 == 0) {
        LLVMFuzzerMutate(data + (seed % 8 ? near : last - near), PATCH_BYTES, PATCH_BYTES);
        return size;
    }
    for (size_t patches = 1 + rand_r(&seed) % (size / HEADERS_BYTES); patches; patches--)
        LLVMFuzzerMutate(data + rand_r(&seed) % last, PATCH_BYTES, PATCH_BYTES);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = fuzz_file(data, size);
    struct wanted wanted = {0};
    struct failure failure;

    wanted_add(&wanted, WANTED_FUNCTION, "*", &failure);
    wanted_add(&wanted, WANTED_PAIR, "perfmark:start,perfmark:end", &failure);

#define QUESTION(name) {.find = name##_runtime.find},
    const struct question questions[] = {{&wanted, 3, search_find}, RUNTIMES(QUESTION)};

    for (size_t asked = 0; asked <= RUNTIME_COUNT; asked++) {
        struct findings findings;

        if (!questions[asked].find)
            continue;
        findings_ask(fd, -1, &questions[asked], &findings);
        REQUIRE(findings.site_count <= SITES_MAX);
        for (size_t i = 0; i < findings.site_count; i++)
            REQUIRE(findings.sites[i].offset < size);
        findings_clear(&findings);
    }
    close(fd);
    return 0;
}
