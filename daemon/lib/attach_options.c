#include "lib/attach_options.h"

#define ROW(id, kind, later, field, flag, ...) {kind, later, flag, __VA_ARGS__},

const struct attach_option attach_options[ATTACH_COUNT] = {ATTACH_OPTIONS(ROW)};
