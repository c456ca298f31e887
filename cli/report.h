/* What a run says about itself: a summary for people, and JSON for programs. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "network.h"
#include "truth.h"

typedef struct timings {
    double read, choose, write, total;
} timings;

void print_summary(const network *net, const options *chosen, const timings *seconds);
void print_scores(FILE *stream, const truth_scores *scores);
/* `scores` may be NULL. */
void write_report(output *out, const network *net, const options *chosen, const timings *seconds,
                  const truth_scores *scores);

#endif
