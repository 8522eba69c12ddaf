#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/debug_file.h"
#include "lib/file.h"
#include "lib/maps.h"

static void a_line_of_maps_gives_every_field(void **state)
{
    char file[] = "1000-3000 r-xp 0000a000 fd:1f 77      /opt/my app/[x]\n";
    char anonymous[] = "4000-5000 rw-s 00000000 00:00 0 \n", cut[] = "1000-3000 r-";
    struct mapping mapping;

    (void)state;
    assert_true(maps_parse(file, &mapping));
    assert_int_equal(mapping.start, 0x1000);
    assert_int_equal(mapping.end, 0x3000);
    assert_int_equal(mapping.offset, 0xa000);
    assert_int_equal(mapping.device, makedev(0xfd, 0x1f));
    assert_int_equal(mapping.inode, 77);
    assert_string_equal(mapping.path, "/opt/my app/[x]");
    assert_true(mapping.executable && !mapping.writable && !mapping.shared);
    assert_true(maps_parse(anonymous, &mapping));
    assert_string_equal(mapping.path, "");
    assert_true(!mapping.executable && mapping.writable && mapping.shared);
    assert_false(maps_parse(cut, &mapping));
}

static void a_debug_link_must_be_whole_and_name_no_directory(void **state)
{
    struct debug_link link = {0};

    (void)state;
    debug_file_parse_link(&link, "a.dbg\0\0\0\1\0\0", 11);
    debug_file_parse_link(&link, "../ab\0\0\0\1\0\0\0", 12);
    assert_string_equal(link.name, "");
    debug_file_parse_link(&link, "a.dbg\0\0\0\1\0\0\0", 12);
    assert_string_equal(link.name, "a.dbg");
    assert_int_equal(link.crc, 1);
}

static void only_regular_files_inside_the_root_are_opened(void **state)
{
    char root[] = "/tmp/perfd-files-XXXXXX";
    int root_fd = open(mkdtemp(root), O_PATH | O_DIRECTORY), fd;

    (void)state;
    assert_int_equal(mknodat(root_fd, "plain", S_IFREG | 0600, 0), 0);
    assert_int_equal(mkfifoat(root_fd, "fifo", 0600), 0);
    assert_int_equal(symlinkat("/../plain", root_fd, "link"), 0);
    assert_true((fd = file_open_under(root_fd, "/link", true)) >= 0);
    assert_int_equal(file_open_under(root_fd, "/link", false), -ELOOP);
    assert_int_equal(file_open_under(root_fd, "/fifo", true), -ENODEV);
    /* A process whose root is unknown does not get ours. */
    assert_int_equal(file_open_under(-ESRCH, root, true), -EBADF);
    close(fd);
    unlinkat(root_fd, "plain", 0);
    unlinkat(root_fd, "fifo", 0);
    unlinkat(root_fd, "link", 0);
    close(root_fd);
    assert_int_equal(rmdir(root), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_of_maps_gives_every_field),
        cmocka_unit_test(a_debug_link_must_be_whole_and_name_no_directory),
        cmocka_unit_test(only_regular_files_inside_the_root_are_opened),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
