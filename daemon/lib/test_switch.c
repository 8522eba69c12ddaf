#include "lib/test_switch.h"

bool test_switch(const char *name)
{
    (void)name;
    return false;
}
