#include "dataset.h"

#include <libgen.h>
#include <strings.h>
#include <sys/stat.h>

void check_shape(const char *path, int64_t genes, int64_t cells) {
    if (genes < 1 || cells < 1)
        fail("%s: the matrix has no %s", path, genes < 1 ? "genes" : "cells");
    if (genes > GPUK_MAX_GENES)
        fail("%s: %" PRId64 " genes are past the limit of %d", path, genes, GPUK_MAX_GENES);
    if (cells > GPUK_MAX_CELLS)
        fail("%s: %" PRId64 " cells are past the limit of %d", path, cells, GPUK_MAX_CELLS);
}

void check_table_shape(const read_options *options, int64_t rows, int64_t columns) {
    check_shape(options->path, options->transpose ? columns : rows,
                options->transpose ? rows : columns);
}

static dataset transposed(const dataset *data) {
    static const gpuk_layout other[] = {GPUK_CELL_MAJOR, GPUK_GENE_MAJOR, GPUK_CSC, GPUK_CSR};
    dataset turned = {data->matrix, data->cells, data->genes};
    turned.matrix.genes = data->matrix.cells;
    turned.matrix.cells = data->matrix.genes;
    turned.matrix.layout = other[data->matrix.layout];
    return turned;
}

static dataset read_any(const read_options *options) {
    struct stat status;
    const bool is_folder = stat(options->path, &status) == 0 && S_ISDIR(status.st_mode);
    source *in = is_folder ? NULL : open_source(options->path);
    const bool is_hdf5 = in && source_starts_with(in, "\x89HDF");
    if (options->transpose && (is_folder || is_hdf5))
        warn(
            "%s: this format says which are the genes, so --transpose makes a network of its cells",
            options->path);
    if (is_hdf5) {
        if (!source_is_plain_file(in))
            fail("%s: HDF5 must be read from a plain file, not gzipped or piped", in->path);
        return read_hdf5(options);
    }
    if (options->raw || options->layer)
        fail("%s: --raw and --layer are for .h5ad files", options->path);
    if (!in) return read_cell_ranger(options->path);
    if (source_starts_with(in, "%%MatrixMarket"))
        fail("%s: give the Cell Ranger folder that holds this file, %s", in->path,
             dirname(text("%s", in->path)));
    if (source_starts_with(in, "PK\3\4"))
        fail("%s: this is a zip, .npz or .xlsx file; save the matrix as text or .npy", in->path);
    return source_starts_with(in, "\x93NUMPY") ? read_npy(in, options) : read_text(in, options);
}

/* Whether a name holds a run of bases, as a cell's barcode does. */
static bool is_barcode(const char *name) {
    for (; *name; name++)
        if (strspn(name, "ACGT") >= 12) return true;
    return false;
}

/* Whether a name is what a spreadsheet makes of a symbol such as MARCH1 or SEPT2. */
static bool is_date(const char *name) {
    const char *month = name + strspn(name, "0123456789");
    return month > name && (strcmp(month, "-Mar") == 0 || strcmp(month, "-Sep") == 0);
}

static void warn_about_total(const name_list *names, const char *noun, const char *path) {
    const char *last = names->count ? name_at(names, names->count - 1) : "";
    if (strcasecmp(last, "total") == 0 || strcasecmp(last, "grand total") == 0 ||
        strcasecmp(last, "sum") == 0)
        warn("%s: the last %s is named %s; remove it if it is a spreadsheet's total", path, noun,
             last);
}

static void warn_about_names(const dataset *data, const read_options *options) {
    warn_about_total(&data->genes, "gene", options->path);
    warn_about_total(&data->cells, "cell", options->path);
    if (is_barcode(name_at(&data->genes, 0)))
        warn("%s: the first gene, %.60s, looks like a cell's barcode; if so, %s --transpose",
             options->path, name_at(&data->genes, 0), options->transpose ? "leave out" : "use");
    name_list dates = {0};
    for (int64_t gene = 0; gene < data->genes.count; gene++)
        if (is_date(name_at(&data->genes, gene))) push_name(&dates, name_at(&data->genes, gene));
    if (dates.count)
        warn("%s: a spreadsheet seems to have turned gene names into dates: %s", options->path,
             first_names(&dates));
}

dataset read_dataset(const read_options *options) {
    dataset data = read_any(options);
    if (options->transpose) data = transposed(&data);
    check_shape(options->path, data.matrix.genes, data.matrix.cells);
    if (!data.genes.count) data.genes = numbered_names(data.matrix.genes);
    for (int64_t gene = 0; gene < data.genes.count; gene++)
        if (!*name_at(&data.genes, gene))
            fail("%s: gene %" PRId64 " of %" PRId64 " has no name", options->path, gene + 1,
                 data.genes.count);
    warn_about_names(&data, options);
    make_names_unique(&data.genes, options->path);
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
    int64_t kept = 0;
    for (int64_t i = 0; i < names->count; i++)
        if (!marked || marked[i]) names->starts[kept++] = names->starts[i];
    names->count = kept;
}

void keep_marked(dataset *data, const bool *genes, const bool *cells) {
    if (!cells && (!genes || !memchr(genes, false, (size_t)data->matrix.genes))) return;
    const gpuk_matrix whole = data->matrix;
    data->matrix = submatrix(&whole, genes, cells);
    release_matrix(&whole);
    keep_names(&data->genes, genes);
    keep_names(&data->cells, cells);
}
