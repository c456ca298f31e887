/* What the tests of OpenCL, Vulkan and Metal share. */
#ifndef METRICS_PORTABLE_H
#define METRICS_PORTABLE_H

#include "metrics/checks.h"

/* A back end: runs a plan on host samples, and returns a host copy of the parts. */
typedef const void *plan_runner(const gpuk_shader_plan *plan, samples in);

scorer scorer_of(plan_runner *run, gpuk_shader_limits limits);

/* Checks with the device's limits, and then with far tighter ones, which cut each job up. */
void check_portable(plan_runner *run, gpuk_shader_limits limits, int64_t fewest_threads);

/* Skips the test, or fails it where CI=true. */
void absent(const char *what);

#endif
