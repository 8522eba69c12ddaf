/* The lines of a configuration file, as editors on any system save them. */
#pragma once

#include <stdio.h>

/*
 * Reads a line that ends in LF, CRLF or CR, and drops its byte order mark, indentation and comment.
 * A comment may have any length. Returns null, or what is wrong with the line.
 */
const char *config_line_read(FILE *file, char *line, size_t size);
