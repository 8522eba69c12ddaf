/* The kernel's announcements that a CPU has gone offline or come back. */
#pragma once

/* Returns a non-blocking descriptor that other devices' events leave quiet, or -1. */
int counters_hotplug_open(void);

void counters_hotplug_drain(int fd);
