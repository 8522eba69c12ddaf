/* The runtime's messages, which lead to the functions that print them. */
#pragma once

#include "binary/binary.h"

/* The start of the one string that ends so, or 0 if there are none or several. */
uint64_t strings_find(const struct binary *binary, const char *ending);
bool strings_is(const struct binary *binary, uint64_t address, const char *text);
