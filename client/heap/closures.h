/* What an info table says about a closure. `header` is that of struct heap_runtime. */
#pragma once

#include "heap/reader.h"

/* The address of a constructor's name, "package:Module.Name"; 0 if `code` is no constructor's. */
uint64_t heap_constructor_text(struct heap_reader *reader, size_t header, uint64_t code);
