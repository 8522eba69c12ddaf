#include "unit.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "binary/demangle.h"

#define BATCH 1000

/* A file whose symbol table has that many names of code. */
static bool loads(size_t count, struct names *names)
{
    struct binary_section sections[] = {
        {.type = SHT_STRTAB, .size = 2},
        {.flags = SHF_EXECINSTR},
        {.type = SHT_SYMTAB, .offset = 2, .size = count * sizeof(Elf64_Sym)}};
    struct binary binary = {
        .fd = memfd_create("names", 0), .sections = sections, .section_count = 3};
    Elf64_Sym batch[BATCH];

    for (size_t i = 0; i < BATCH; i++)
        batch[i] = (Elf64_Sym){.st_info = STT_FUNC, .st_shndx = 1};
    assert_int_equal(write(binary.fd, "f", 2), 2);
    for (size_t i = 0; i < count; i += BATCH)
        assert_int_equal(write(binary.fd, batch, sizeof(batch)), sizeof(batch));

    bool fits = names_load(names, &binary, NULL);

    close(binary.fd);
    return fits;
}

static void a_table_of_too_many_names_is_left_out(void **state)
{
    struct names names;

    (void)state;
    assert_true(loads(5000, &names));
    assert_int_equal(names.count, 5000);
    names_clear(&names);
    assert_false(loads(NAMES_MAX + 1, &names));
    assert_int_equal(names.count, 0);
    names_clear(&names);
}

static void count_visit(void *visits, const struct name *name, const char *brief, const char *full)
{
    (void)name, (void)brief, (void)full;
    ++*(int *)visits;
}

/* It crashes on a name that lies there. */
static void the_demangler_cannot_reach_shared_memory(void **state)
{
    static const char symbol[] = "_Z1gv";
    char *shared =
        mmap(NULL, sizeof(symbol), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct name name = {.text = symbol};
    struct names names = {.items = &name, .count = 1};
    int visits = 0;

    (void)state;
    signal(SIGSEGV, SIG_DFL);
    assert_int_equal(demangle_names(&names, count_visit, &visits), 0);
    name.text = memcpy(shared, symbol, sizeof(symbol));
    assert_int_equal(demangle_names(&names, count_visit, &visits), -EBADMSG);
    assert_int_equal(visits, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_of_too_many_names_is_left_out),
        cmocka_unit_test(the_demangler_cannot_reach_shared_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
