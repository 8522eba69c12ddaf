#include "lib/timer.h"

#include "lib/clock.h"

int timer_new(sd_event *loop, uint64_t slack_us, sd_event_time_handler_t fire, void *context,
              sd_event_source **timer)
{
    int error = sd_event_add_time(loop, timer, CLOCK_MONOTONIC, 0, slack_us, fire, context);

    if (error < 0)
        return error;
    timer_stop(*timer);
    return 0;
}

/* From now, and not from the start of the loop's turn. */
void timer_start(sd_event_source *timer, uint64_t delay_us)
{
    sd_event_source_set_time(timer, (clock_now_ns() + 999) / 1000 + delay_us);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

void timer_ensure(sd_event_source *timer, uint64_t delay_us)
{
    if (!timer_runs(timer))
        timer_start(timer, delay_us);
}

void timer_stop(sd_event_source *timer)
{
    sd_event_source_set_enabled(timer, SD_EVENT_OFF);
}

bool timer_runs(sd_event_source *timer)
{
    return sd_event_source_get_enabled(timer, NULL) > 0;
}
