/* The C side of Guarded.hs. perfd knows the function by this name, or by its code. */
#include "Rts.h"

bool userTracingEnabled(void);

bool userTracingEnabled(void)
{
    return RtsFlags.TraceFlags.user;
}
