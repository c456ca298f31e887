/* A user's C++ program. With LINKED, another file holds the implementation. */
#ifndef LINKED
#define GPUK_IMPLEMENTATION
#endif
#include "gpuk.h"

int main() {
    const double predictions[] = {0.5, 0.5}, labels[] = {0, 1};
    double loss = 0;
    gpuk_bce_f64_args args{};
    args.predictions = predictions;
    args.labels = labels;
    args.positions = 2;
    args.loss = &loss;
    return gpuk_bce_f64_cpu(nullptr, &args).code == GPUK_OK && loss > 0.693 && loss < 0.694 ? 0 : 1;
}
