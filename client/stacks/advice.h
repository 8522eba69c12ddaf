/* What would name the unknown frames. advice.c defines space_advice. */
#pragma once

void advice_release(char **advice);
