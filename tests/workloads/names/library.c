/* One function that is exported, and one that only a symbol table or a debug file names. */
void library_entry(void (*work)(void));

static volatile long calls;

static __attribute__((noinline)) void library_inner(void (*work)(void))
{
    work();
    calls++;
}

void library_entry(void (*work)(void))
{
    library_inner(work);
    calls++;
}
