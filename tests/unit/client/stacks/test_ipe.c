/* Info table maps in a made-up file, as GHC.StgToCmm.InfoTableProv writes them from 9.14 on. */
#include "unit.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stacks/ipe.h"

#define MAGIC 0x4950450049504500
#define NAMES "\0.text\0.data\0.ipe\0.shstrtab"
#define STRINGS "Shop\0main\0sat_s1_info\0total\0Shop.hs\0(12,1)-(14,9)"
#define AT(member) offsetof(struct image, member)
#define SECTION(name, type, first, end)                                                            \
    {                                                                                              \
        .sh_name = (name), .sh_type = (type), .sh_addr = AT(first), .sh_offset = AT(first),        \
        .sh_size = AT(end) - AT(first)                                                             \
    }

struct block {
    uint64_t entries_magic;
    uint32_t entry[6];
    uint64_t strings_magic;
    char strings[56];
};

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    uint64_t text[4];
    uint64_t code, next, id, head[8];
    struct block plain, apart;
    char names[32];
    Elf64_Shdr sections[5];
};

static struct image make_image(bool is_apart)
{
    struct block block = {MAGIC, {10, 15, 5, 22, 28, 36}, MAGIC, STRINGS};

    return (struct image){
        .header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_EXEC,
                   .e_version = EV_CURRENT,
#ifdef __aarch64__
                   .e_machine = EM_AARCH64,
#else
                   .e_machine = EM_X86_64,
#endif
                   .e_phoff = AT(segment),
                   .e_shoff = AT(sections),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1,
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 5,
                   .e_shstrndx = 4},
        .segment = {.p_type = PT_LOAD, .p_filesz = AT(names), .p_memsz = AT(names)},
        .code = AT(text[2]),
        .head = {0, 1, AT(code), is_apart ? AT(apart.entries_magic) : AT(plain.entry),
                 sizeof(block.entry), is_apart ? AT(apart.strings_magic) : AT(plain.strings),
                 sizeof(STRINGS), 5},
        .plain = block,
        .apart = block,
        .names = NAMES,
        .sections = {{0},
                     SECTION(1, SHT_PROGBITS, text, code),
                     SECTION(7, SHT_PROGBITS, code, apart),
                     SECTION(13, SHT_PROGBITS, apart, names),
                     SECTION(18, SHT_STRTAB, names, sections)}};
}

static bool names_the_code(const struct image *image)
{
    int fd = memfd_create("image", 0);
    struct ipe_place place;

    assert_int_equal(write(fd, image, sizeof(*image)), sizeof(*image));

    struct elf_file *file = elf_file_open(fd);
    struct ipe *ipe = ipe_open(file);
    bool found = ipe_find(ipe, image->code, &place);

    if (found) {
        assert_string_equal(place.module, "Shop");
        assert_string_equal(place.binding, "total");
        assert_string_equal(place.file, "Shop.hs");
        assert_int_equal(place.line, 12);
    }
    ipe_close(ipe);
    elf_file_close(file);
    return found;
}

static void a_map_is_read_with_or_without_magic_words_and_an_id(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        struct image image = make_image(i % 2);

        /* Then `id` is the head's first word. */
        if (i / 2)
            image.next = UINT64_MAX;
        assert_true(names_the_code(&image));
    }
}

static void a_map_that_was_removed_or_cut_short_names_nothing(void **state)
{
    struct image images[] = {make_image(true), make_image(true), make_image(true),
                             make_image(true)};

    (void)state;
    images[0].apart.entries_magic = 0;
    images[1].apart.strings_magic = 0;
    images[2].sections[3].sh_name = 0;
    images[3].sections[3].sh_size = 20;
    for (size_t i = 0; i < 4; i++)
        assert_false(names_the_code(&images[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_read_with_or_without_magic_words_and_an_id),
        cmocka_unit_test(a_map_that_was_removed_or_cut_short_names_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
