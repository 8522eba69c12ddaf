/*
 * Lets tests take, on any host, the paths that only some hosts need. The test build links
 * tests/switches.c in place of test_switch.c, so nothing can turn one on in an installed perfd.
 */
#pragma once

#include <stdbool.h>

bool test_switch(const char *name);
