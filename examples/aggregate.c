/* Sums up each step of a rollout of four environments, then averages the summaries.
 * cc -O2 -I. examples/aggregate.c -lm -pthread */
#define GPUK_IMPLEMENTATION
#include "gpuk.h"

#include <stdio.h>

/* An action is a direction times 27, plus the size and kind of the order. */
enum { ENVIRONMENTS = 4, STEPS = 3, PER_DIRECTION = 27, HOLD = 1 };

int main(void) {
    const int32_t closed[ENVIRONMENTS * STEPS] = {0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0};
    const float returns[ENVIRONMENTS * STEPS] = {0, 0.4F, 0, 0, -0.1F, 0, 0, 0, -0.3F, 0, 0, 0};
    const float hold_times[ENVIRONMENTS * STEPS] = {0, 6, 0, 0, 9, 0, 0, 0, 3, 0, 0, 0};
    const int32_t actions[ENVIRONMENTS * STEPS] = {27, 3, 27, 30, 54, 2, 53, 27, 60, 0, 27, 28};
    gpuk_summary summaries[STEPS];
    static gpuk_averages averages;

    gpuk_status status =
        gpuk_aggregate_f32_cpu(NULL, &(gpuk_aggregate_f32_args){.closed = closed,
                                                                .returns = returns,
                                                                .hold_times = hold_times,
                                                                .actions = actions,
                                                                .environments = ENVIRONMENTS,
                                                                .steps = STEPS,
                                                                .divisor = PER_DIRECTION,
                                                                .hold_id = HOLD,
                                                                .summaries = summaries});
    if (status.code == GPUK_OK)
        status = gpuk_moving_averages_cpu(
            NULL, &(gpuk_moving_averages_args){
                      .summaries = summaries, .steps = STEPS, .averages = &averages});
    if (status.code != GPUK_OK) {
        fprintf(stderr, "%s\n", status.message);
        return 1;
    }

    puts("step     close    win  duration   hold");
    for (int s = 0; s < STEPS; s++)
        printf("%-7d %6d %6d %9d %6d\n", s, summaries[s].is_close, summaries[s].is_win,
               summaries[s].trade_duration, summaries[s].action_is_hold);
    printf("average %6.3f %6.3f %9.3f %6.3f\n", averages.is_close.value, averages.is_win.value,
           averages.trade_duration.value, averages.action_is_hold.value);
    return 0;
}
