/* One-shot timers. They are made with their owner, which can fail, so that starting one cannot. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

/* The timer is stopped. It may fire up to `slack_us` late. Returns 0 or a negative errno. */
int timer_new(sd_event *loop, uint64_t slack_us, sd_event_time_handler_t fire, void *context,
              sd_event_source **timer);

/* A timer that runs already gets the new time. */
void timer_start(sd_event_source *timer, uint64_t delay_us);

/* A timer that runs already keeps its time. */
void timer_ensure(sd_event_source *timer, uint64_t delay_us);

void timer_stop(sd_event_source *timer);
bool timer_runs(sd_event_source *timer);
