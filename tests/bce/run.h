/* Runs a problem that is given in doubles through the call for any type. */
#ifndef BCE_RUN_H
#define BCE_RUN_H

#include "harness.h"
#include "oracle/bce.h"

typedef enum bce_type { F32, F64, F16, BF16 } bce_type;

typedef struct bce_setup {
    gpuk_backend backend;
    bce_type type;
    gpuk_context context;
    bool no_gradient, in_place;
} bce_setup;

/* A tenth of the labels are masked, `soft` of the rest are soft, and predictions reach the tails.
 */
bce_problem random_problem(int64_t positions, int64_t horizons, bool logits, double soft);

/* A copy in the type, on the back end. `*values` becomes what that copy holds. */
void *send_as(gpuk_backend backend, bce_type type, const double **values, int64_t count);
double *receive(gpuk_backend backend, bce_type type, const void *array, int64_t count);

/* Inputs are rounded to the type, and no array is aligned beyond its element. */
bce_answer run_bce(bce_setup setup, bce_problem problem);

/* Also checks every output against the oracle. */
bce_answer check_bce(bce_setup setup, bce_problem problem);

/* Equal, both NaN, or apart by at most `bound` times the larger of |want| and `least`. */
void expect_near(const char *what, double got, double want, double bound, double least);

#endif
