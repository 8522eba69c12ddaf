/* Files that others control. Functions return a descriptor or 0, or else a negative errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A descriptor that is closed at the end of its scope, unless it is negative. */
#define SCOPED_FD __attribute__((cleanup(file_close), unused)) int

/* Closes it unless it is negative, and leaves errno alone. */
void file_close(const int *fd);

/* Whether it is a regular file that only perfd's user can write. If so, gives its size. */
bool file_is_own(int fd, size_t *bytes);

/* Opens for reading what an O_PATH descriptor refers to. -ENODEV if that is no regular file. */
int file_reopen(int path_fd);

/* The same, but closes `path_fd`, and passes a negative one on. */
int file_reopen_and_close(int path_fd);

/* Opens a regular file as a process with that root directory would. AT_FDCWD stands for our own. */
int file_open_under(int root_fd, const char *path, bool follow_links);

/* Reads the start of a file as a string, which is empty after a failure. */
int file_read_text(int directory_fd, const char *path, char *text, size_t size);

/* The same for its first line, without the newline. Returns whether that holds anything. */
bool file_read_line(const char *path, char *line, size_t size);
