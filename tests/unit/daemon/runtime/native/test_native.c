#include "daemon/own_file.h"

#include <perfmark.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "binary/symbols.h"
#include "runtime/runtime.h"

static __attribute__((noinline, used)) void marked(void)
{
    perfmark_start("tag");
    perfmark_point("point");
    perfmark_label("label");
    perfmark_end("tag");
}

/* A copy of this program to change. */
struct copy {
    char *bytes;
    size_t size;
};

static struct copy copy_own_file(void)
{
    struct copy copy = {test_malloc(own_binary()->size), own_binary()->size};

    assert_int_equal(pread(own_fd(), copy.bytes, copy.size, 0), copy.size);
    return copy;
}

static void scan_copy(struct copy copy, struct findings *findings)
{
    int fd = memfd_create("copy", 0);

    assert_int_equal(write(fd, copy.bytes, copy.size), copy.size);
    findings_ask(fd, -1, &(struct question){.find = native_runtime.find}, findings);
    close(fd);
    test_free(copy.bytes);
}

/* The first note's three addresses, which its provider, name and operand follow. */
static char *first_note(struct copy copy)
{
    return (copy.bytes + 20 + binary_section_named(own_binary(), ".note.stapsdt")->offset);
}

static void add_to_word(void *word, uint64_t addend)
{
    uint64_t value;

    memcpy(&value, word, sizeof(value));
    value += addend;
    memcpy(word, &value, sizeof(value));
}

static void finds_each_marker_inside_its_function(void **state)
{
    static const enum site_kind kinds[] = {SITE_MARK_START, SITE_MARK_POINT, SITE_MARK_LABEL,
                                           SITE_MARK_END};
    struct symbol function = {.name = "marked"};
    struct findings findings;
    uint64_t start;

    (void)state;
    symbols_find(own_binary(), SHT_SYMTAB, &function, 1);
    assert_true(function.address);
    assert_int_equal(function.address, own_address(marked));
    assert_true(binary_code_offset(own_binary(), function.address, &start));
    findings_ask(own_fd(), -1, &(struct question){.find = native_runtime.find}, &findings);
    assert_int_equal(findings.site_count, 4);
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(findings.sites[i].kind, kinds[i]);
        assert_in_range(findings.sites[i].offset, start, start + function.size - 1);
        assert_false(findings.sites[i].stepped);
    }
    assert_string_equal(findings.problem, "");
    findings_clear(&findings);
    /* The scanner's own search strings are in this file, and must not pass for a runtime. */
    findings_ask(own_fd(), -1, &(struct question){.find = ghc_runtime.find}, &findings);
    assert_null(findings.details);
    findings_clear(&findings);
}

static void expect_three_markers(struct copy copy, const char *problem)
{
    struct findings findings;

    scan_copy(copy, &findings);
    assert_int_equal(findings.site_count, 3);
    assert_int_equal(findings.sites[0].kind, SITE_MARK_POINT);
    assert_int_equal(findings.problem[0] != '\0', problem[0] != '\0');
    assert_non_null(strstr(findings.problem, problem));
    findings_clear(&findings);
}

static void refuses_a_note_that_misses_the_nop(void **state)
{
    struct copy copy = copy_own_file();

    (void)state;
    add_to_word(first_note(copy), 4);
    expect_three_markers(copy, "1 marker(s) unlike");
}

static void refuses_another_operand(void **state)
{
    struct copy copy = copy_own_file();

    (void)state;
    ((char *)memchr(first_note(copy) + 24, '@', 32))[2]++;
    expect_three_markers(copy, "1 marker(s) unlike");
}

static void skips_the_note_of_discarded_code(void **state)
{
    struct copy copy = copy_own_file();

    (void)state;
    memset(first_note(copy), 0, sizeof(uint64_t));
    expect_three_markers(copy, "");
}

static void follows_code_that_moved_after_linking(void **state)
{
    struct copy copy = copy_own_file();
    struct findings moved, plain;

    (void)state;
    add_to_word(first_note(copy), 0x10000);
    add_to_word(first_note(copy) + 8, 0x10000);
    scan_copy(copy, &moved);
    findings_ask(own_fd(), -1, &(struct question){.find = native_runtime.find}, &plain);
    assert_int_equal(moved.site_count, 4);
    assert_int_equal(moved.sites[0].offset, plain.sites[0].offset);
    findings_clear(&moved);
    findings_clear(&plain);
}

static int keep_loader(struct dl_phdr_info *info, size_t size, void *path)
{
    (void)size;
    if (info->dlpi_addr == getauxval(AT_BASE))
        *(const char **)path = info->dlpi_name;
    return 0;
}

static void finds_the_hook_that_the_loader_announces(void **state)
{
    const char *path = "";
    struct findings findings;
    struct binary loader;
    uint64_t hook;

    (void)state;
    dl_iterate_phdr(keep_loader, &path);

    int fd = open(path, O_RDONLY);

    assert_int_equal(binary_open(&loader, fd), 0);
    assert_true(binary_code_offset(&loader, _r_debug.r_brk - getauxval(AT_BASE), &hook));
    findings_ask(fd, -1, &(struct question){.find = native_runtime.find}, &findings);
    assert_int_equal(findings.site_count, 1);
    assert_int_equal(findings.sites[0].kind, SITE_LOADER);
    assert_in_range(findings.sites[0].offset, hook, hook + 4);
    findings_clear(&findings);
    binary_close(&loader);
    close(fd);
}

static void a_truncated_file_is_damaged(void **state)
{
    struct findings findings;

    (void)state;
    for (size_t size = SELFMAG; size < own_binary()->size; size = size * 3 + 1) {
        struct copy copy = copy_own_file();

        copy.size = size;
        scan_copy(copy, &findings);
        assert_int_equal(findings.site_count, 0);
        assert_non_null(strstr(findings.problem, "damaged"));
        findings_clear(&findings);
    }
}

/* Damage to the headers may hide markers, but whatever is still found is a marker's nop. */
static void damaged_headers_give_no_wrong_site(void **state)
{
    struct findings findings, plain;
    uint64_t seed = 1;

    (void)state;
    findings_ask(own_fd(), -1, &(struct question){.find = native_runtime.find}, &plain);
    for (int round = 0; round < 300; round++) {
        struct copy copy = copy_own_file();
        size_t tables = own_binary()->section_count * sizeof(Elf64_Shdr);

        for (int i = 0; i < 4; i++) {
            copy.bytes[unit_random(&seed) % 1024] = (char)unit_random(&seed);
            copy.bytes[copy.size - 1 - unit_random(&seed) % tables] = (char)unit_random(&seed);
        }
        scan_copy(copy, &findings);
        for (size_t i = 0; i < findings.site_count; i++) {
            size_t same = 0;

            for (size_t j = 0; j < plain.site_count; j++)
                same += findings.sites[i].offset == plain.sites[j].offset;
            assert_int_equal(same, 1);
        }
        findings_clear(&findings);
    }
    findings_clear(&plain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_each_marker_inside_its_function),
        cmocka_unit_test(refuses_a_note_that_misses_the_nop),
        cmocka_unit_test(refuses_another_operand),
        cmocka_unit_test(skips_the_note_of_discarded_code),
        cmocka_unit_test(follows_code_that_moved_after_linking),
        cmocka_unit_test(finds_the_hook_that_the_loader_announces),
        cmocka_unit_test(a_truncated_file_is_damaged),
        cmocka_unit_test(damaged_headers_give_no_wrong_site),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
