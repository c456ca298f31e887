#include "blocks.h"

double matrix[ROWS][COLUMNS];

void stop(int status, const char *message) {
    fprintf(stderr, "a reader ended the run with status %d: %s\n", status, message);
    abort();
}

void draw_matrix(void) {
    uint64_t state = 11;
    for (int gene = 0; gene < ROWS; gene++)
        for (int cell = 0; cell < COLUMNS; cell++)
            matrix[gene][cell] =
                (double)(random_below(&state, 2) * (1 + random_below(&state, 100)));
}

static double value_of(const gpuk_block *block, int64_t at) {
    if (block->type == GPUK_FLOAT32) return ((const float *)block->values)[at];
    if (block->type == GPUK_FLOAT64) return ((const double *)block->values)[at];
    if (block->type == GPUK_INT32) return ((const int32_t *)block->values)[at];
    if (block->type == GPUK_UINT16) return ((const uint16_t *)block->values)[at];
    return NAN;
}

/* Two entries for one place give NaN. */
static void scatter(const gpuk_block *block, int64_t first, double (*got)[COLUMNS]) {
    const bool by_gene = block->layout == GPUK_CSR || block->layout == GPUK_GENE_MAJOR;
    const int64_t width = by_gene ? COLUMNS : ROWS, *offsets = block->offsets;
    for (int64_t row = 0; row < block->rows; row++)
        for (int64_t at = offsets ? offsets[row] : row * width;
             at < (offsets ? offsets[row + 1] : (row + 1) * width); at++) {
            const int64_t column = !offsets              ? at % width
                                   : block->wide_indices ? ((const int64_t *)block->indices)[at]
                                                         : ((const int32_t *)block->indices)[at];
            double *to = by_gene ? &got[first + row][column] : &got[column][first + row];
            *to = *to != 0 ? NAN : value_of(block, at);
        }
}

static void expect_pass(reader *in, const char *path) {
    static double got[ROWS][COLUMNS];
    memset(got, 0, sizeof got);
    gpuk_block block;
    int64_t index = 0;
    for (int64_t first = 0; read_block(in, index, &block) == GPUK_READ_BLOCK;
         first += block.rows, index++)
        scatter(&block, first, got);
    cr_assert(is_sound(&in->scope), "%s", in->scope.failure);
    cr_assert_gt(index, 1, "%s is one block", path);
    EXPECT_CLOSE(got[0], matrix[0], ROWS * COLUMNS, 0);
}

void expect_matrix(read_options options) {
    for (options.threads = 1; options.threads <= 2; options.threads++) {
        options.choosing = options.threads == 2;
        reader *in = open_reader(&options);
        cr_assert(in->genes == ROWS && in->cells == COLUMNS, "%s: %s", options.path,
                  in->scope.failure);
        read_block(in, 0, &(gpuk_block){0});
        if (options.choosing) expect_pass(in, options.path);
        begin_last_pass(in);
        expect_pass(in, options.path);
        close_reader(in);
    }
}

const char *failure_of(const char *path) {
    reader *in = open_reader(&(read_options){.path = path, .threads = 2});
    for (int64_t index = 0; read_block(in, index, &(gpuk_block){0}) == GPUK_READ_BLOCK;) index++;
    const char *failure = formatted("%s", in->scope.failure);
    close_reader(in);
    return failure;
}
