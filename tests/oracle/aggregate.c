#include "oracle/aggregate.h"

#include <math.h>

verdict oracle_step(const environment *environments, int64_t count, int32_t divisor,
                    int32_t hold_id) {
    long double closed = 0, wins = 0, holds = 0, time = 0;
    verdict made = {0};
    for (const environment *e = environments; e < environments + count; e++) {
        if (e->action >= 0 && e->action / divisor == hold_id) holds++;
        if (!e->closed) continue;
        closed++;
        time += e->hold_time;
        if (e->gain > 0) wins++;
        if (!isfinite(e->gain) || !isfinite(e->hold_time)) made.invalid++;
    }
    made.is_close = closed > 0;
    made.action_is_hold = holds > (long double)count / 2;
    if (made.invalid) {
        made.is_win = made.trade_duration = -1;
    } else if (made.is_close) {
        made.is_win = wins / closed >= 0.5;
        made.trade_duration = llrintl(fminl(fmaxl(time / closed, INT32_MIN), INT32_MAX));
    }
    return made;
}

double oracle_average(const double *values, int64_t count, double beta) {
    long double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += (1 - beta) * powl(beta, count - 1 - i) * values[i];
    return count ? (double)(sum / (1 - powl(beta, count))) : 0;
}
