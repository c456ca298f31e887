/* A seeded matrix of several blocks, and the check that a reader gives it back. */
#ifndef BLOCKS_H
#define BLOCKS_H

#include "read/read.h"
#include "tool.h"

enum { ROWS = 900, COLUMNS = 700 }; /* Genes and cells. */

/* Whole numbers up to 100, half of them 0. */
extern double matrix[ROWS][COLUMNS];
void draw_matrix(void);

/* Reads the file with 1 and 2 threads, in several passes. */
void expect_matrix(read_options options);
/* Why a pass over the file fails. */
const char *failure_of(const char *path);

#endif
