/* The symbols of C, C++ and Rust as their source spells them. */
#pragma once

/* A longer symbol is cut and stays mangled; a longer name is cut. */
#define DEMANGLE_BYTES_MAX 4096

/* Leaves out parameters, Rust's hash, a version and the marks of a compiler's copies, such as
 * ".cold". The caller frees. */
char *demangle_symbol(const char *symbol);
