/* The lines of a configuration file, as editors on any system save them. */
#pragma once

#include <stdio.h>

#define CONFIG_LINE_MAX 4096 /* bytes, with the NUL */

/*
 * Reads a line that ends in LF, CRLF or CR, and drops its byte order mark, indentation and comment.
 * A comment may have any length. Returns null, or what is wrong with the line.
 */
const char *config_line_read(FILE *file, char line[CONFIG_LINE_MAX]);
