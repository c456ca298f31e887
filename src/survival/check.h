/* Checking arguments, and turning them into what the loops and kernels take. */
#ifndef GPUK_SURVIVAL_CHECK_H
#define GPUK_SURVIVAL_CHECK_H

#include "core/status.h"
#include "survival/plan.h"

static inline gpuk_status gpuk_impl_survival_check_rows(const gpuk_survival_rows *rows) {
    GPUK_IMPL_REQUIRE(rows->count >= 0 && rows->count <= GPUK_MAX_SURVIVAL_ROWS,
                      "rows.count is %lld, not from 0 to 2^36", (long long)rows->count);
    GPUK_IMPL_REQUIRE(rows->d || rows->count == 0, "rows.d is NULL");
    GPUK_IMPL_REQUIRE(isfinite(rows->probit_scale), "probit_scale is not finite");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_survival_check_direction(gpuk_survival_direction *direction,
                                                             const char *name, bool needed) {
    if (!needed) memset(direction, 0, sizeof *direction);
    for (int i = 0; i < 4; i++) {
        GPUK_IMPL_REQUIRE(isfinite(direction->shared[i]), "%s.shared[%d] is not finite", name, i);
        GPUK_IMPL_REQUIRE(!direction->per_row || direction->shared[i] == 0,
                          "%s has both shared and per_row values", name);
    }
    return gpuk_impl_ok();
}

/* Copies the arguments, without the directions that no output needs. */
static inline gpuk_status gpuk_impl_survival_check(const gpuk_survival_jets_args *given,
                                                   gpuk_survival_jets_args *args) {
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_rows(&args->rows));
    GPUK_IMPL_TRY(gpuk_impl_survival_check_direction(&args->direction, "direction", args->third));
    const bool fourth = gpuk_impl_survival_order(args) == 4;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_direction(&args->u, "u", fourth));
    return gpuk_impl_survival_check_direction(&args->v, "v", fourth);
}

/* What one row reads and writes. */
static inline int64_t gpuk_impl_survival_row_bytes(const gpuk_survival_jets_args *args) {
    int64_t doubles = 0;
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_INPUTS; i++)
        if (gpuk_impl_survival_input(args, i).array) doubles++;
    for (int channel = 0; channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++)
        if (gpuk_impl_survival_output(args, channel))
            doubles += gpuk_impl_survival_entries(channel);
    return doubles * (int64_t)sizeof(double);
}

static inline gpuk_status gpuk_impl_survival_check_design(const gpuk_survival_model_args *args,
                                                          gpuk_survival_design *design,
                                                          const char *name) {
    const int64_t p = args->coefficient_count, columns = design->columns;
    GPUK_IMPL_REQUIRE(columns >= 0 && design->first >= 0 && design->first <= p - columns,
                      "%s has %lld columns from coefficient %lld on, but there are %lld", name,
                      (long long)columns, (long long)design->first, (long long)p);
    GPUK_IMPL_REQUIRE(design->matrix || columns == 0 || args->rows.count == 0, "%s.matrix is NULL",
                      name);
    GPUK_IMPL_REQUIRE(!design->matrix || columns > 0, "%s has a matrix but no columns", name);
    if (design->stride == 0) design->stride = columns;
    GPUK_IMPL_REQUIRE(design->stride >= columns, "%s.stride is %lld, less than its %lld columns",
                      name, (long long)design->stride, (long long)columns);
    return gpuk_impl_ok();
}

/* Cuts the rows into at most `most_slabs` slabs of at least 256, and fewer where each has more than
 * `sums_each` sums. The cut depends on the sizes alone, so the sums do not depend on the outputs
 * asked for. */
static inline gpuk_status gpuk_impl_survival_make_plan(const gpuk_survival_model_args *args,
                                                       int64_t most_slabs, int64_t sums_each,
                                                       gpuk_impl_survival_plan *plan) {
    static const int sides[GPUK_IMPL_SURVIVAL_TERMS][2] = {
        {4, 4}, {0, 4}, {1, 4}, {2, 4}, {3, 4}, {0, 0}, {1, 1}, {2, 2}, {3, 3}, {0, 3}, {1, 3}};
    static const char *const names[] = {"q0", "q1", "qd1", "g"};
    memset(plan, 0, sizeof *plan);
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    GPUK_IMPL_TRY(gpuk_impl_survival_check_rows(&args->rows));
    const int64_t p = args->coefficient_count, rows = args->rows.count;
    GPUK_IMPL_REQUIRE(p >= 1 && p <= GPUK_MAX_SURVIVAL_COEFFICIENTS,
                      "coefficient_count is %lld, not from 1 to %d", (long long)p,
                      GPUK_MAX_SURVIVAL_COEFFICIENTS);
    const gpuk_survival_design designs[] = {
        args->q0, args->q1, args->qd1, args->g, {NULL, 1, 0, 0}};
    memcpy(plan->designs, designs, sizeof designs);
    for (int a = 0; a < 4; a++)
        GPUK_IMPL_TRY(gpuk_impl_survival_check_design(args, &plan->designs[a], names[a]));

    plan->args = *args;
    plan->term_count = args->hessian ? GPUK_IMPL_SURVIVAL_TERMS : args->gradient ? 5 : 1;
    int64_t sums = 0;
    for (int t = 0; t < GPUK_IMPL_SURVIVAL_TERMS; t++) {
        const gpuk_impl_survival_term term = {sides[t][0], sides[t][1], sums};
        plan->terms[t] = term;
        sums += designs[term.left].columns * designs[term.right].columns;
        if (t < plan->term_count) plan->sums = sums;
    }
    const int64_t slabs = gpuk_impl_clamp(most_slabs * sums_each / sums, 8, most_slabs);
    plan->slab_rows = gpuk_impl_round_up(GPUK_IMPL_MAX(gpuk_impl_ceil_div(rows, slabs), 1), 256);
    plan->slabs = gpuk_impl_ceil_div(rows, plan->slab_rows);
    return gpuk_impl_ok();
}

#endif
