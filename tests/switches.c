/* In the test build, a switch is on if the variable of its name is 1. */
#include <stdlib.h>
#include <string.h>

#include "lib/test_switch.h"

bool test_switch(const char *name)
{
    const char *value = getenv(name);

    return value && strcmp(value, "1") == 0;
}
