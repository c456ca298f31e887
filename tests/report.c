/* Criterion's own summary leaves skipped tests out, so this names them. */
#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <criterion/stats.h>
#include <stdio.h>

ReportHook(POST_TEST)(struct criterion_test_stats *stats) {
    if (stats->test_status == CR_STATUS_SKIPPED)
        fprintf(stderr, "skipped %s::%s: %s\n", stats->test->category, stats->test->name,
                stats->message ? stats->message : "");
}
