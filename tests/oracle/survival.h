/* The survival loss in truncated Taylor arithmetic. It shares no code or formula of derivatives
 * with the library. */
#ifndef ORACLE_SURVIVAL_H
#define ORACLE_SURVIVAL_H

/* The columns of row_jets.tsv, in order. */
typedef struct row {
    double q0, q1, qd1, g, w, d, z, cov, scale;
    double direction[4], u[4], v[4];
} row;

enum { OUTPUTS = 53 };

/* Value, gradient, Hessian, third and fourth of a valid row. */
void oracle_jet(const row *r, double outputs[OUTPUTS]);

#endif
