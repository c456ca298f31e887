#include "survival.h"
#include "survival_real.h"

#include <math.h>
#include <string.h>

enum { DEGREE = 4, TERMS = 70 };

/* A polynomial in the steps of the four primaries, cut after DEGREE. */
typedef struct taylor {
    real at[TERMS];
} taylor;

/* A monomial's code has its exponents as decimal digits, so a product's is the sum. */
static const int code_of_primary[4] = {1, 10, 100, 1000};
static int codes[TERMS], degrees[TERMS], term_of_code[4001];
static real root_2pi, log_root_2pi;

static void prepare(void) {
    if (root_2pi.sign) return;
    for (int code = 0, term = 0; code <= 4000; code++) {
        const int degree = code % 10 + code / 10 % 10 + code / 100 % 10 + code / 1000;
        if (degree > DEGREE) continue;
        codes[term] = code;
        degrees[term] = degree;
        term_of_code[code] = term++;
    }
    real two_pi = real_of(4); /* pi / 2 = 1 + 1/3 (1 + 2/5 (1 + ...)) */
    for (int k = 520; k > 0; k--)
        two_pi = real_add(real_of(4), real_over(real_mul(real_of(k), two_pi), 2 * (uint64_t)k + 1));
    root_2pi = real_sqrt(two_pi);
    log_root_2pi = real_log(root_2pi);
}

static taylor constant(real value) {
    return (taylor){{value}};
}

static taylor variable(double value, int primary) {
    taylor x = constant(real_of(value));
    x.at[term_of_code[code_of_primary[primary]]] = real_of(1);
    return x;
}

static taylor plus(taylor a, taylor b) {
    for (int i = 0; i < TERMS; i++)
        if (b.at[i].sign) a.at[i] = real_add(a.at[i], b.at[i]);
    return a;
}

static taylor times(taylor a, taylor b) {
    taylor product = {0};
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS && a.at[i].sign; j++) {
            if (!b.at[j].sign || degrees[i] + degrees[j] > DEGREE) continue;
            real *sum = &product.at[term_of_code[codes[i] + codes[j]]];
            *sum = real_add(*sum, real_mul(a.at[i], b.at[j]));
        }
    return product;
}

static taylor scaled(double factor, taylor x) {
    return times(constant(real_of(factor)), x);
}

/* f(x), from f's Taylor coefficients at x's constant term. */
static taylor compose(const real f[DEGREE + 1], taylor x) {
    x.at[0] = real_of(0);
    taylor sum = constant(f[DEGREE]);
    for (int k = DEGREE - 1; k >= 0; k--) sum = plus(times(x, sum), constant(f[k]));
    return sum;
}

static taylor root(taylor x) {
    const real inverse = real_inverse(x.at[0]);
    real f[DEGREE + 1] = {real_sqrt(x.at[0])};
    for (int k = 1; k <= DEGREE; k++)
        f[k] = real_over(real_mul(real_of(1.5 - k), real_mul(f[k - 1], inverse)), (uint64_t)k);
    return compose(f, x);
}

/* log(x / x's constant term) */
static taylor relative_log(taylor x) {
    const real step = real_neg(real_inverse(x.at[0]));
    real f[DEGREE + 1] = {0}, power = real_of(-1);
    for (int k = 1; k <= DEGREE; k++) {
        power = real_mul(power, step);
        f[k] = real_over(power, (uint64_t)k);
    }
    return compose(f, x);
}

static taylor logarithm(taylor x) {
    return plus(constant(real_log(x.at[0])), relative_log(x));
}

static taylor log_density(taylor x) {
    return plus(scaled(-0.5, times(x, x)), constant(real_neg(log_root_2pi)));
}

/* Phi(-x) / phi(x) for x >= 0: a power series near 0, and Laplace's continued fraction beyond. */
static real mills_ratio(real x) {
    const real square = real_mul(x, x);
    if (real_to_double(x) < 10) {
        real sum = x, term = x;
        for (uint64_t k = 3; term.sign && term.exponent > -400; k += 2) {
            term = real_over(real_mul(term, square), k);
            sum = real_add(sum, term);
        }
        return real_sub(real_scale(real_mul(root_2pi, real_exp(real_scale(square, -1))), -1), sum);
    }
    real above = real_of(1), below = x;
    for (int k = 30 + (int)(2500 / real_to_double(x)); k > 0; k--) {
        const real next = real_add(real_mul(x, below), real_mul(real_of(k), above));
        above = below;
        below = next;
    }
    return real_mul(above, real_inverse(below));
}

/* log Phi(-x) */
static taylor log_survival(taylor x) {
    const real at = x.at[0], log_phi = log_density(constant(at)).at[0];
    real density, survival, value; /* The first two share any factor, to stay in range. */
    if (at.sign >= 0) {
        density = real_of(1);
        survival = mills_ratio(at);
        value = real_add(log_phi, real_log(survival));
    } else {
        density = real_exp(log_phi);
        const real below = real_mul(density, mills_ratio(real_neg(at)));
        survival = real_sub(real_of(1), below);
        value = !below.sign || below.exponent < -200 ? real_neg(below) : real_log(survival);
    }
    /* Phi(-x)' = -phi, and phi' = -x phi gives phi's coefficients in turn. */
    real f[DEGREE + 1] = {survival}, before = real_of(0);
    for (uint64_t k = 1; k <= DEGREE; k++) {
        f[k] = real_neg(real_over(density, k));
        const real next = real_neg(real_over(real_add(real_mul(at, density), before), k));
        before = density;
        density = next;
    }
    return plus(constant(value), relative_log(compose(f, x)));
}

static taylor loss_of(const row *r) {
    const taylor sg = scaled(r->scale, variable(r->g, 3)), shift = scaled(r->z, sg);
    const taylor c = root(plus(constant(real_of(1)), scaled(r->cov, times(sg, sg))));
    const taylor eta1 = plus(times(variable(r->q1, 1), c), shift);
    taylor loss = times(constant(real_sub(real_of(r->d), real_of(1))), log_survival(eta1));
    if (r->q0 > -INFINITY)
        loss = plus(loss, log_survival(plus(times(variable(r->q0, 0), c), shift)));
    if (r->d > 0) {
        const taylor log_rate = logarithm(times(variable(r->qd1, 2), c));
        loss = plus(loss, scaled(-r->d, plus(log_density(eta1), log_rate)));
    }
    return scaled(r->w, loss);
}

/* The derivative with this code, contracted with `count` directions. */
static real derivative(const taylor *f, int code, const double *const *directions, int count) {
    if (count == 0) {
        static const double factorial[] = {1, 1, 2, 6, 24};
        double factor = 1;
        for (int rest = code; rest; rest /= 10) factor *= factorial[rest % 10];
        return real_mul(real_of(factor), f->at[term_of_code[code]]);
    }
    real sum = real_of(0);
    for (int a = 0; a < 4; a++) {
        const real part = derivative(f, code + code_of_primary[a], directions + 1, count - 1);
        sum = real_add(sum, real_mul(real_of(directions[0][a]), part));
    }
    return sum;
}

void oracle_jet(const row *r, double outputs[OUTPUTS]) {
    memset(outputs, 0, OUTPUTS * sizeof *outputs);
    if (r->w == 0) return;
    prepare();
    const taylor loss = loss_of(r);
    const double *const directions[] = {r->direction, r->u, r->v};
    outputs[0] = real_to_double(loss.at[0]);
    for (int a = 0; a < 4; a++) {
        outputs[1 + a] = real_to_double(derivative(&loss, code_of_primary[a], NULL, 0));
        for (int b = 0; b < 4; b++)
            for (int extra = 0; extra < 3; extra++)
                outputs[5 + 16 * extra + 4 * a + b] = real_to_double(derivative(
                    &loss, code_of_primary[a] + code_of_primary[b], directions + extra / 2, extra));
    }
}
