/* The tolerance, against the reference table and the Taylor oracle. */
#include "rows.h"

static const double tolerance = 1e-12;

Test(oracle, agrees_with_the_reference_table) {
    row rows[REFERENCE_ROWS];
    jet want[REFERENCE_ROWS], got;
    read_reference(rows, want);
    for (int i = 0; i < REFERENCE_ROWS; i++) {
        oracle_jet(&rows[i], got);
        cr_expect(jet_error(got, want[i]) <= 3e-16, "row %d: %g", i, jet_error(got, want[i]));
    }
}

BACKEND_TEST(accuracy, reference_table) {
    row rows[REFERENCE_ROWS];
    jet want[REFERENCE_ROWS];
    read_reference(rows, want);
    double worst = 0;
    for (int i = 0; i < REFERENCE_ROWS; i++) {
        const double error = jet_error(*jets_of(backend, &rows[i], 1), want[i]);
        cr_expect(error <= tolerance, "row %d: %g", i, error);
        worst = fmax(worst, error);
    }
    cr_log_info("worst error %.1e", worst);
}

BACKEND_TEST(accuracy, edge_rows_with_and_without_the_fourth) {
    static const double edges[][8] = {
        {-0.4, 0.6, 0.9, 0.3, 1, 1, 0.2, 0.5},
        {-0.4, 0.6, 0.9, 0.3, 1, 0, 0.2, 0.5},
        {8, 9, 1.2, 2.5, 1, 0, -3, 1},
        {-8, -9, 1.2, -2.5, 1, 1, 3, 1},
        {40, 41, 0.7, 3, 1, 0, 0, 2},
        {-0.3, 0.5, 0.8, 1.5, 1, 1, 0.4, 1e-10},
        {-0.2, 0.4, 1.1, 4, 1, 1, 0.1, 50},
        {-0.5, 0.3, 0.6, 1e-9, 1, 0, 0.7, 0.9},
        {-0.5, 0.3, 0.6, 0.4, 0, 1, 0.7, 0.9},
        {-0.5, 0.3, 1e-3, 0.4, 1, 1, 0.2, 0.6},
        {-1.7e308, 0.3, 1, 2, 1, 1, 0.2, 0.6},
        {-INFINITY, -1e200, 1, 2, 1, 0, 0.2, 0.6},
        {0, 0, 1, 0, 1, 0.5, 0, 0},
        {-1e-9, 1e-9, 1, 0, 1, 0, 1, 1},
        {-INFINITY, 0.3, 1e70, 0.4, 1, 1, 0.2, 1},
        {-38, -36, 1, 0.1, 1, 0, 0.2, 0.5},
        /* With a large z, the fourth by g alone is its whole channel, and here nearly zero. */
        {-1400.27, -1399.6013, 1, 0.25, 1, 0, 8000, 0},
        {-1400.64, -1398.8056, 1, 0.25, 1, 0, 8000, 0},
        {-1401.0024, -1399.4, 1, 0.25, 1, 1, 8000, 0},
        {-1400.11, -1399.8121, 1, 0.25, 1, 0, 8000, 0}};
    row rows[COUNT(edges)];
    for (int i = 0; i < COUNT(edges); i++) {
        rows[i] = (row){.scale = 0.7,
                        .direction = {0.31, -0.22, 0.17, 0.44},
                        .u = {0.13, 0.27, -0.41, 0.05},
                        .v = {-0.19, 0.33, 0.08, 0.22}};
        memcpy(&rows[i], edges[i], sizeof *edges);
    }
    gpuk_survival_jets_args args = args_of(backend, rows, COUNT(rows));
    jet *with = run_jets(backend, &args);
    args.fourth = NULL;
    jet *without = run_jets(backend, &args), want;
    for (int i = 0; i < COUNT(rows); i++) {
        oracle_jet(&rows[i], want);
        cr_expect(jet_error(with[i], want) <= tolerance, "row %d: %g", i, jet_error(with[i], want));
        memset(want + channel_start[4], 0, 16 * sizeof *want);
        cr_expect(jet_error(without[i], want) <= tolerance, "row %d without the fourth", i);
    }
}

Test(accuracy, value_at_a_subnormal_rate) {
    row r = *typical_rows(1, 3);
    r.d = 1;
    r.qd1 = 1e-320;
    jet want;
    oracle_jet(&r, want);
    EXPECT_CLOSE(*jets_of(GPUK_CPU, &r, 1), want, 1, tolerance * want[0]);
}

enum { UPPER = 1, LOWER = 2, SHORT = 4, SLOPE = 8, COV = 16, CANCEL = 32, FIXED = 64, ANY = -1 };

static double decades(uint64_t *seed, double low, double high) {
    return pow(10, low + (high - low) * random_uniform(seed));
}

static row row_in(int regime, uint64_t *seed) {
    if (regime == ANY) {
        regime = (int)random_below(seed, 128);
        regime &= (int)random_below(seed, 128);
    }
    row r = typical_row(seed);
    double eta0 = r.q0, eta1 = r.q1;
    if (regime & (UPPER | LOWER)) {
        const double size = decades(seed, 0, random_below(seed, 2) ? 10 : 1.7);
        const double ratio = 1 + decades(seed, -2, 0);
        eta0 = regime & UPPER ? size : -size * ratio;
        eta1 = regime & UPPER ? size * ratio : -size;
    }
    if (regime & SHORT) eta1 = eta0 + decades(seed, -12, 0) * fmax(1, 1e-3 * fabs(eta0));
    if (regime & SLOPE) r.g = copysign(decades(seed, -10, 4), r.g);
    if (regime & COV) r.cov = random_below(seed, 8) ? decades(seed, -12, 6) : 0;
    if (regime & CANCEL) r.z = copysign(decades(seed, 0, 4), r.z);
    if (regime & FIXED) r.direction[3] = r.u[3] = r.v[3] = 0;
    const double sg = r.scale * r.g, c = sqrt(1 + sg * sg * r.cov);
    r.q0 = random_below(seed, 8) ? (eta0 - sg * r.z) / c : -INFINITY;
    r.q1 = (eta1 - sg * r.z) / c;
    return r;
}

/* SURVIVAL_ROWS=n in the environment tries more rows of each regime. */
BACKEND_TEST(accuracy, random_rows_of_every_regime) {
    static const int regimes[] = {
        0,     UPPER, LOWER,  SHORT,         UPPER | SHORT,  LOWER | SHORT,
        SLOPE, COV,   CANCEL, UPPER | FIXED, SHORT | CANCEL, ANY};
    const char *setting = getenv("SURVIVAL_ROWS");
    const int64_t count = setting ? atol(setting) : 250 / thinning();
    row *rows = NEW(row, count);
    uint64_t seed = 1;
    int all_misses = 0;
    for (int k = 0; k < COUNT(regimes); k++) {
        for (int64_t i = 0; i < count; i++) rows[i] = row_in(regimes[k], &seed);
        jet *got = jets_of(backend, rows, count), want;
        int misses = 0;
        double worst = 0;
        for (int64_t i = 0; i < count; i++) {
            oracle_jet(&rows[i], want);
            const double error = jet_error(got[i], want);
            misses += error > tolerance;
            worst = fmax(worst, error);
        }
        cr_log_info("regime %d: %d misses, worst error %.1e", regimes[k], misses, worst);
        all_misses += misses;
        cr_expect(misses <= (count + 999) / 1000 && worst <= 1e-9,
                  "regime %d: %d misses, worst error %.1e", regimes[k], misses, worst);
    }
    cr_expect(all_misses <= (COUNT(regimes) * count + 999) / 1000, "%d misses", all_misses);
}
