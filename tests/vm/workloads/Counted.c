/* The foreign call of Counted.hs. */
void counted_loop(long instructions);

void counted_loop(long instructions)
{
    long rounds = instructions / 2;

#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
}
