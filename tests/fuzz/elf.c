/* An ELF file, through every finder and the code scanner. Each site lies inside the file. */
#include "fuzz.h"
#include "patching.h"
#include "runtime/native/search.h"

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
