/* GHC's symbols: [package_]Module_name_info, or _Module_name_unique_entry for a local function,
 * with each part z-encoded. The caller frees every text that is returned. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether it names compiled Haskell or Cmm, unless it is C that only looks so. */
bool haskell_symbol_is_code(const char *symbol);

/* "Module.function", or NULL if the symbol does not name both. A worker reads as its function. */
char *haskell_symbol_decode(const char *symbol);

/* The same name from a binding in DWARF or an info table map, and from the name that such a map
 * gives a table, such as "$wgo_s1Ab_info". The second is NULL for a table that names no function.
 */
char *haskell_symbol_of_binding(const char *module, const char *binding);
char *haskell_symbol_of_table(const char *module, const char *table);

/* "Module", or NULL likewise. */
char *haskell_symbol_module(const char *symbol);

/* "package-1.0:Module", or NULL if the symbol does not say both. */
char *haskell_symbol_unit(const char *symbol);

/* The length of "hledger-lib" in "hledger-lib-1.25-8ZJw". */
size_t haskell_symbol_package_length(const char *unit);
