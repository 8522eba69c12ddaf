#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stacks/space.h"

#define NOBODY 65534

extern const char __executable_start[];

const char *__lsan_default_suppressions(void);

/* libelf loses a block on some damaged files. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libelf.so";
}

static const uint32_t probe_line = __LINE__ + 3;

static __attribute__((noinline)) int probe_before(void)
{
    return getpid();
}

static const char *name_at(struct space *space, uint64_t address)
{
    struct frame frames[FRAME_INLINED_MAX];

    return frames[space_name(space, address, ADDRESS_RUNNING, frames) - 1].name;
}

static struct space *open_own(void)
{
    struct space *space;

    assert_int_equal(space_open(getpid(), false, &space), 0);
    return space;
}

/* A copy of this program in a file that has no path, mapped as code. */
struct twin {
    int fd;
    size_t size;
    char *bytes;
    uint64_t probe;
};

static struct twin map_twin(void *place)
{
    int own = open("/proc/self/exe", O_RDONLY);
    struct twin twin = {.fd = memfd_create("twin", 0), .size = lseek(own, 0, SEEK_END)};

    assert_int_equal(sendfile(twin.fd, own, &(off_t){0}, twin.size), twin.size);
    close(own);
    twin.bytes = mmap(place, twin.size, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_SHARED | (place ? MAP_FIXED : 0), twin.fd, 0);
    assert_ptr_not_equal(twin.bytes, MAP_FAILED);
    twin.probe = (uint64_t)twin.bytes + ((uint64_t)probe_before - (uint64_t)__executable_start);
    return twin;
}

static void unmap_twin(struct twin twin)
{
    munmap(twin.bytes, twin.size);
    close(twin.fd);
}

/* Only root can open a mapped file that has no path. */
static void need_map_files(void)
{
    if (geteuid() != 0) {
        print_message("map_files needs root\n");
        skip();
    }
}

static size_t count_advice(const struct space *space)
{
    struct region region = {0};
    struct strings notes = {0};

    space_advise(space, &region, &notes);
    region_free(&region);
    return notes.count;
}

static void test_own_code_has_its_name_line_and_bytes(void **state)
{
    struct space *space = open_own();
    struct frame frames[FRAME_INLINED_MAX];
    uint8_t code[5000];

    (void)state;
    assert_int_equal(space_name(space, (uint64_t)probe_before, ADDRESS_RUNNING, frames), 1);
    assert_string_equal(frames[0].name, "probe_before");
    assert_non_null(strstr(frames[0].source, "test_space.c"));
    assert_in_range(frames[0].line, probe_line, probe_line + 1);
    assert_true(space_read_code(space, (uint64_t)probe_before, code, sizeof(code)));
    assert_memory_equal(code, (void *)probe_before, sizeof(code));
    assert_int_equal(count_advice(space), 0);
    assert_int_equal(space_facts(space, (uint64_t)code).kind, CODE_NONE);
    assert_false(space_read_code(space, (uint64_t)code, code, 1));
    space_close(space);
}

static void test_another_file_at_the_same_address_has_its_own_names(void **state)
{
    (void)state;
    need_map_files();

    struct twin old = map_twin(NULL);
    struct space *space = open_own();
    const char *old_name = name_at(space, old.probe);
    struct twin new = map_twin(old.bytes);

    for (char *at; (at = memmem(new.bytes, new.size, "probe_before", 12));)
        at[0] = 'P';
    space_refresh(space);
    assert_string_equal(name_at(space, new.probe), "Probe_before");
    assert_string_equal(old_name, "probe_before");

    for (char *at; (at = memmem(new.bytes, new.size, "Probe_before", 12));)
        at[0] = 'G';
    assert_int_equal(ftruncate(new.fd, new.size + 1), 0);
    space_refresh(space);
    assert_string_equal(name_at(space, new.probe), "Grobe_before");

    unmap_twin(new);
    close(old.fd);
    space_refresh(space);
    assert_int_equal(space_facts(space, new.probe).kind, CODE_NONE);
    space_close(space);
}

static void test_damaged_and_shrinking_files_do_no_harm(void **state)
{
    uint64_t seed = 11;
    uint8_t code[16];

    (void)state;
    need_map_files();
    for (long round = 0; round < 40; round++) {
        struct twin twin = map_twin(NULL);
        struct space *space;

        /* The headers are at both ends. */
        for (int i = 0; i < 8 << round % 8; i++) {
            size_t at = unit_random(&seed) % (i % 8 ? twin.size : 4096);

            twin.bytes[i % 16 ? twin.size - 1 - at : at] = (char)unit_random(&seed);
        }
        assert_int_equal(space_open(getpid(), true, &space), 0);
        for (int i = 0; i < 100; i++) {
            uint64_t address = twin.probe + unit_random(&seed) % 100000;
            struct frame frames[FRAME_INLINED_MAX];

            if (i == round % 4 * 33)
                assert_int_equal(ftruncate(twin.fd, unit_random(&seed) % twin.size), 0);
            space_read_code(space, address, code, sizeof(code));
            assert_in_range(space_name(space, address, i % 3, frames), 1, FRAME_INLINED_MAX);
            assert_non_null(frames[0].name);
        }
        count_advice(space);
        space_close(space);
        unmap_twin(twin);
    }
}

static void *outlive_main(void *pipe_fd)
{
    char text[4096];

    for (bool ended = false; !ended; usleep(1000)) {
        int fd = open("/proc/self/stat", O_RDONLY);
        ssize_t length = read(fd, text, sizeof(text));

        ended = memmem(text, MAX(length, 0), ") Z", 3);
        close(fd);
    }
    close((int)(intptr_t)pipe_fd);
    pause();
    return NULL;
}

static void test_names_outlast_the_main_thread_and_the_process(void **state)
{
    struct space *space;
    pthread_t thread;
    int ends[2];

    (void)state;
    assert_int_equal(pipe(ends), 0);

    pid_t child = fork();

    if (!child) {
        pthread_create(&thread, NULL, outlive_main, (void *)(intptr_t)ends[1]);
        pthread_exit(NULL);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &thread, 1), 0);
    close(ends[0]);

    int error = space_open(child, false, &space);

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(error, 0);
    space_refresh(space);
    assert_string_equal(name_at(space, (uint64_t)probe_before), "probe_before");
    space_close(space);
    assert_int_equal(space_open(child, false, &space), -ESRCH);
}

static void test_a_user_needs_no_map_files(void **state)
{
    pid_t child = fork();
    struct space *space;
    int status;

    (void)state;
    if (!child) {
        if (geteuid() == 0 && (setgid(NOBODY) || setuid(NOBODY) || prctl(PR_SET_DUMPABLE, 1)))
            _exit(2);
        _exit(space_open(getpid(), false, &space) ||
              strcmp(name_at(space, (uint64_t)probe_before), "probe_before") != 0 ||
              strcmp(name_at(space, (uint64_t)getppid), "getppid") != 0);
    }
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void test_the_last_whole_line_of_a_perf_map_wins(void **state)
{
    enum {
        BYTES = 256
    };
    char *code = mmap(NULL, BYTES, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[32], expected[BYTES][32] = {0};
    uint64_t seed = 3;

    (void)state;
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    unlink(path);

    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
    struct space *space = open_own();

    for (int line = 0; line < 200; line++) {
        size_t start = unit_random(&seed) % BYTES;
        size_t size = unit_random(&seed) % MIN(40, BYTES - start);

        if (line % 50 == 49) {
            assert_int_equal(ftruncate(fd, 0), 0);
            memset(expected, 0, sizeof(expected));
        }
        dprintf(fd, "not a line\n%lx %zx line", (uint64_t)code + start, size);
        space_refresh(space);
        for (size_t i = 0; i < BYTES; i++)
            assert_string_equal(name_at(space, (uint64_t)code + i),
                                expected[i][0] ? expected[i] : "[unknown JIT code]");
        dprintf(fd, " %d\n", line);
        for (size_t i = start; i < start + size; i++)
            snprintf(expected[i], sizeof(*expected), "line %d", line);
    }
    unlink(path);
    close(fd);
    space_close(space);
    munmap(code, BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_own_code_has_its_name_line_and_bytes),
        cmocka_unit_test(test_another_file_at_the_same_address_has_its_own_names),
        cmocka_unit_test(test_damaged_and_shrinking_files_do_no_harm),
        cmocka_unit_test(test_names_outlast_the_main_thread_and_the_process),
        cmocka_unit_test(test_a_user_needs_no_map_files),
        cmocka_unit_test(test_the_last_whole_line_of_a_perf_map_wins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
