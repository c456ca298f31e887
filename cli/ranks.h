/* The processes of one job. Without MPI there is one. */
#ifndef CLI_RANKS_H
#define CLI_RANKS_H

#include "support.h"

typedef struct rank_place {
    int index, count;
    int local; /* The index among the ranks of this machine. */
} rank_place;

extern rank_place rank;

void start_ranks(void);

/* Ends this rank, when every rank has ended or reached its next exchange. The first rank that
 * failed prints its message, and all exit with its status. */
NORETURN void end_ranks(int status, const char *message);

/* Where the rows of a rank begin; those of `rank.count` begin at the end. */
static inline int64_t first_row_of(int index, int64_t rows) {
    return rows * index / rank.count;
}

/* Exchanges, which all ranks must make in the same order. */
bool true_on_all_ranks(bool condition);
/* Each rank has filled its own rows of `array`, and gets the others. */
void share_rows(void *array, int64_t rows, int64_t row_bytes);
/* Rank 0 holds all rows, with its own filled, and each other rank only its own. */
void gather_rows(void *array, int64_t rows, int64_t row_bytes);

#endif
