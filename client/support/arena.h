/* Memory for the JSON of a command that reads a report, prints it and exits. A large report is a
 * great many small blocks, which cost less to make and to walk if they lie packed in huge pages. */
#pragma once

#define ARENA_BYTES (32UL << 20)

/* Has Jansson allocate from the arena, which never reuses a block, and from the heap once that is
 * full. What json_dumps returns must then be given to arena_release. */
void arena_start(void);

/* Takes any block of Jansson's, whether the arena is started or not. */
void arena_release(void *block);
