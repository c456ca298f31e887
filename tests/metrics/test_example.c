/* The example, run as a user would. */
#include "harness.h"

static void expect_line(const char *output, const char *line) {
    cr_assert(strstr(output, line), "no \"%s\" in %s", line, output);
}

Test(metrics_example, prints_each_metric_by_name) {
    const char *output =
        run_on_text("metrics regression",
                    "1000000 1000000\n1000001 1000001\n1000002 1000002\n1000003 1000002\n", 0);
    expect_line(output, "mse 0.25\nrmse 0.5\nmae 0.25\nmax_error 1\nr2 0.8");
    output = run_on_text("metrics classification",
                         "label,score\r\n0,0.1\r\n0,0.6\r\n1,0.4\r\n1,0.9\r\n", 0);
    expect_line(output, "tp 1\nfp 1\nfn 1\ntn 1\nprecision 0.5\n");
    expect_line(output, "roc_auc 0.75\n");
}

Test(metrics_example, names_a_bad_line) {
    expect_line(run_on_text("metrics regression", "1 2\n3 x\n", 1), ":2: field 2");
}
