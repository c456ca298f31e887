/* Aggregation and its moving averages, straight from their rules. */
#ifndef ORACLE_AGGREGATE_H
#define ORACLE_AGGREGATE_H

#include <stdint.h>

typedef struct environment {
    int32_t closed;
    double gain, hold_time;
    int32_t action;
} environment;

typedef struct verdict {
    int64_t is_close, is_win, trade_duration, action_is_hold, invalid;
} verdict;

verdict oracle_step(const environment *environments, int64_t count, int32_t divisor,
                    int32_t hold_id);

/* The corrected average after updates with values[0], values[1] and so on. */
double oracle_average(const double *values, int64_t count, double beta);

#endif
