/* The shared helpers, against the C library. */
#include "harness.h"

#include "core/math.h"
#include "core/sort.h"

Test(core, log_ratio_is_accurate_at_any_scale_and_near_one) {
    uint64_t seed = 1;
    for (int turn = 0; turn < 200000 / thinning(); turn++) {
        const double a = exp(690 * (2 * random_uniform(&seed) - 1));
        const double b = turn % 2
                             ? exp(690 * (2 * random_uniform(&seed) - 1))
                             : a * exp(random_normal(&seed) * exp(-30 * random_uniform(&seed)));
        const long double near = ((long double)a - b) / b;
        const double want = (double)(fabsl(near) < 0.5 ? log1pl(near) : logl((long double)a / b));
        const double got = gpuk_impl_log_ratio(a, b);
        EXPECT_CLOSE(&got, &want, 1, 7e-16 * fabs(want));
    }
    cr_assert(gpuk_impl_log_ratio(3, 3) == 0);
}

Test(core, order_keys_sort_as_values_do) {
    const double rising[] = {-INFINITY, -1e300, -1, -5e-324, 0, 5e-324, 1, 1e300, INFINITY};
    for (int i = 0; i < COUNT(rising); i++) {
        cr_assert(gpuk_impl_from_order_key(gpuk_impl_order_key(rising[i])) == rising[i]);
        cr_assert(i == 0 || gpuk_impl_order_key(rising[i - 1]) < gpuk_impl_order_key(rising[i]));
    }
    cr_assert(gpuk_impl_order_key(-0.0) == gpuk_impl_order_key(0.0));
}

static int by_key_then_place(const void *a, const void *b) {
    const uint64_t *x = a, *y = b;
    const int word = x[0] == y[0];
    return (x[word] > y[word]) - (x[word] < y[word]);
}

Test(core, radix_sort_is_stable) {
    uint64_t seed = 2;
    for (int64_t count = 0; count < 3000; count += 1 + count / 2) {
        const uint64_t mask = random_bits(&seed) & (count % 2 ? ~0ULL : 0xF00000000000000F);
        uint64_t *records = NEW(uint64_t, 2 * count);
        for (int64_t i = 0; i < 2 * count; i++)
            records[i] = i % 2 ? (uint64_t)i : random_bits(&seed) & mask;
        uint64_t *want = COPY_TO(GPUK_CPU, records, 2 * count);
        qsort(want, (size_t)count, 2 * sizeof *want, by_key_then_place);
        EXPECT_SAME(want, gpuk_impl_radix_sort(records, NEW(uint64_t, 2 * count), count, 2, 0),
                    2 * count);
    }
}
