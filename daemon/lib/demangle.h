/*
 * The symbols of C++ and Rust as their authors wrote them. A crafted symbol can crash or stall a
 * demangler, so perfd calls this only through binary/demangle.h.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define DEMANGLE_BYTES_MAX 4096 /* a symbol as long as this stays mangled */

/*
 * Returns the name's length, or 0 if there is none. Leaves out Rust's hash and a clone's suffix. A
 * name that does not fit is cut and ends in "...", or with parameters counts as none.
 */
size_t demangle_symbol(const char *symbol, bool with_parameters, char *name, size_t size);
