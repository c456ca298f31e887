#include "dataset.h"

#include "input.h"

static double value_in(const gpuk_block *block, int64_t at) {
    const void *values = block->values;
    switch (block->type) {
    case GPUK_FLOAT32: return ((const float *)values)[at];
    case GPUK_FLOAT64: return ((const double *)values)[at];
    case GPUK_INT8: return ((const int8_t *)values)[at];
    case GPUK_UINT8: return ((const uint8_t *)values)[at];
    case GPUK_INT16: return ((const int16_t *)values)[at];
    case GPUK_UINT16: return ((const uint16_t *)values)[at];
    case GPUK_INT32: return ((const int32_t *)values)[at];
    case GPUK_UINT32: return ((const uint32_t *)values)[at];
    case GPUK_INT64: return (double)((const int64_t *)values)[at];
    case GPUK_UINT64: return (double)((const uint64_t *)values)[at];
    default: break;
    }
    const int bits = ((const uint16_t *)values)[at], power = bits >> 10 & 31, rest = bits & 1023;
    if (power == 31) return rest ? NAN : INFINITY;
    return (bits >> 15 ? -1 : 1) * (power ? ldexp(1024 + rest, power - 25) : ldexp(rest, -24));
}

dataset collect_blocks(reader *in) {
    dataset data = {{.genes = in->genes, .cells = in->cells},
                    kept_names(NULL, &in->gene_names, NULL),
                    kept_names(NULL, cell_names(in), NULL)};
    gpuk_matrix *matrix = &data.matrix;
    buffer values = {0}, indices = {0};
    int64_t *offsets = NEW(int64_t, GREATER(in->genes, in->cells) + 1), row = 0, used = 0;
    gpuk_block block;
    begin_last_pass(in);
    for (int64_t index = 0; read_block(in, index, &block) == GPUK_READ_BLOCK; index++) {
        matrix->layout = block.layout;
        const int64_t *starts = block.offsets, columns = columns_of(matrix);
        const int64_t count = starts ? starts[block.rows] : block.rows * columns;
        double *to = RESERVE(NULL, &values, double, used + count);
        int32_t *places = RESERVE(NULL, &indices, int32_t, starts ? used + count : 0);
        for (int64_t at = 0; at < count; at++) to[used + at] = value_in(&block, at);
        for (int64_t at = 0; starts && at < count; at++) {
            const int64_t place = block.wide_indices ? ((const int64_t *)block.indices)[at]
                                                     : ((const int32_t *)block.indices)[at];
            if (place < 0 || place >= columns) fail("a sparse index is out of range");
            places[used + at] = (int32_t)place;
        }
        for (int64_t i = 1; starts && i <= block.rows; i++) offsets[++row] = used + starts[i];
        used += count;
    }
    check_reader(in);
    matrix->f64 = values.bytes;
    if (is_sparse(matrix)) matrix->offsets = offsets;
    if (is_sparse(matrix)) matrix->indices = indices.bytes;
    return data;
}

/* Where each of `count` items goes, or -1. The entry after them is how many stay. */
static int32_t *places_of(const bool *marked, int64_t count) {
    int32_t *places = NEW(int32_t, count + 1);
    for (int64_t i = 0; i < count; i++) places[i] = !marked || marked[i] ? places[count]++ : -1;
    return places;
}

gpuk_matrix submatrix(const gpuk_matrix *matrix, const bool *genes, const bool *cells) {
    const bool by_gene = is_by_gene(matrix), sparse = is_sparse(matrix);
    const int64_t rows = rows_of(matrix), columns = columns_of(matrix);
    const int32_t *row_to = places_of(by_gene ? genes : cells, rows);
    const int32_t *column_to = places_of(by_gene ? cells : genes, columns);
    int64_t most = 0, used = 0;
    for (int64_t row = 0; row < rows; row++)
        if (row_to[row] >= 0)
            most += sparse ? matrix->offsets[row + 1] - matrix->offsets[row] : column_to[columns];

    float *f32 = matrix->f32 ? NEW(float, most) : NULL;
    double *f64 = f32 ? NULL : NEW(double, most);
    int64_t *offsets = sparse ? NEW(int64_t, row_to[rows] + 1) : NULL;
    int32_t *indices = sparse ? NEW(int32_t, most) : NULL;
    for (int64_t row = 0; row < rows; row++) {
        if (row_to[row] < 0) continue;
        const int64_t start = row_start(matrix, row), end = row_start(matrix, row + 1);
        for (int64_t at = start; at < end; at++) {
            const int32_t column = column_to[column_at(matrix, start, at)];
            if (column < 0) continue;
            if (sparse) indices[used] = column;
            if (f32)
                f32[used++] = matrix->f32[at];
            else
                f64[used++] = matrix->f64[at];
        }
        if (sparse) offsets[row_to[row] + 1] = used;
    }
    return (gpuk_matrix){.f32 = f32,
                         .f64 = f64,
                         .genes = by_gene ? row_to[rows] : column_to[columns],
                         .cells = by_gene ? column_to[columns] : row_to[rows],
                         .layout = matrix->layout,
                         .offsets = offsets,
                         .indices = indices};
}

void release_matrix(const gpuk_matrix *matrix) {
    release(matrix->f32);
    release(matrix->f64);
    release(matrix->offsets);
    release(matrix->indices);
}

static void keep_names(name_list *names, const bool *marked) {
    *names = kept_names(NULL, names, (const uint8_t *)marked);
}

void keep_marked(dataset *data, const bool *genes, const bool *cells) {
    if (!cells && (!genes || !memchr(genes, false, (size_t)data->matrix.genes))) return;
    const gpuk_matrix whole = data->matrix;
    data->matrix = submatrix(&whole, genes, cells);
    release_matrix(&whole);
    keep_names(&data->genes, genes);
    keep_names(&data->cells, cells);
}
