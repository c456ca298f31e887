/* The three HDF5 layouts: AnnData's .h5ad, Cell Ranger's .h5 and FastPIDC's .h5. */
#include "dataset.h"

#ifndef WITH_HDF5
dataset read_hdf5(const read_options *options) {
    fail("%s: this build cannot read HDF5; install libhdf5-dev and run make again", options->path);
}
#else
#include <hdf5.h>

typedef struct archive {
    const char *path;
    hid_t file;
} archive;

static herr_t keep_first_cause(unsigned depth, const H5E_error2_t *error, void *cause) {
    if (!depth && error->desc) *(const char **)cause = text("%s", error->desc);
    return 0;
}

/* Passes on the result of an HDF5 call about `name`, unless it failed. */
static hid_t need(const archive *in, const char *name, hid_t result) {
    if (result >= 0) return result;
    const char *cause = "HDF5 gives no cause";
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first_cause, (void *)&cause);
    fail("%s: cannot read %s: %s%s", in->path, name, cause,
         strstr(cause, "bad version") ? "; the file is damaged, or newer than " H5_VERS_INFO : "");
}

static bool has(const archive *in, const char *name) {
    return H5Lexists(in->file, name, H5P_DEFAULT) > 0;
}

static bool is_group(const archive *in, const char *name) {
    return H5Iget_type(need(in, name, H5Oopen(in->file, name, H5P_DEFAULT))) == H5I_GROUP;
}

/* The members of a group, by name. */
static name_list members_of(const archive *in, const char *group) {
    name_list names = {0};
    char name[256];
    while (H5Lget_name_by_idx(in->file, group, H5_INDEX_NAME, H5_ITER_INC, (hsize_t)names.count,
                              name, sizeof name, H5P_DEFAULT) > 0)
        push_name(&names, name);
    return names;
}

/* Opens a dataset that must have `rank` dimensions. */
static hid_t open_array(const archive *in, const char *name, int rank, int64_t *shape) {
    const hid_t array = need(in, name, H5Dopen2(in->file, name, H5P_DEFAULT));
    const hid_t space = need(in, name, H5Dget_space(array));
    if (H5Sget_simple_extent_ndims(space) != rank)
        fail("%s: %s must have %d dimension(s)", in->path, name, rank);
    hsize_t sizes[2] = {0};
    H5Sget_simple_extent_dims(space, sizes, NULL);
    for (int i = 0; i < rank; i++) shape[i] = (int64_t)LESSER(sizes[i], INT64_MAX);
    return array;
}

static void check_compression(const archive *in, const char *name, hid_t array) {
    const hid_t creation = H5Dget_create_plist(array);
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        char filter[32] = "";
        const H5Z_filter_t id =
            H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, sizeof filter, filter, NULL);
        if (H5Zfilter_avail(id) <= 0)
            fail("%s: %s is compressed with the filter '%s', for which HDF5 has no plugin here; "
                 "install that, or save the file with gzip compression or none",
                 in->path, name, filter);
    }
}

static void *read_all(const archive *in, const char *name, hid_t array, hid_t type, int64_t count) {
    const size_t size = H5Tget_size(type);
    require_memory(text("%s: %s", in->path, name), count, size);
    check_compression(in, name, array);
    void *items = allocate(count, size);
    need(in, name, H5Dread(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, items));
    return items;
}

static hid_t open_vector(const archive *in, const char *name, int64_t wanted) {
    int64_t count = 0;
    const hid_t array = open_array(in, name, 1, &count);
    if (count != wanted)
        fail("%s: %s has %" PRId64 " entries, but the matrix needs %" PRId64, in->path, name, count,
             wanted);
    return array;
}

static void *read_vector(const archive *in, const char *name, hid_t type, int64_t count) {
    return read_all(in, name, open_vector(in, name, count), type, count);
}

/* Adds one string, of either of HDF5's kinds, from memory that was read with `type`. */
static void add_string(name_list *names, hid_t type, char *item) {
    if (H5Tis_variable_str(type) <= 0) {
        size_t length = strnlen(item, H5Tget_size(type));
        while (length && item[length - 1] == ' ') length--;
        add_name(names, item, length);
        return;
    }
    char *string = NULL;
    memcpy((void *)&string, item, sizeof string);
    push_name(names, string ? string : "");
    H5free_memory(string);
}

static hid_t string_type(const archive *in, const char *name, hid_t type) {
    if (H5Tget_class(type) != H5T_STRING) fail("%s: %s does not hold strings", in->path, name);
    return type;
}

static name_list read_numbers_as_names(const archive *in, const char *name, int64_t count) {
    const int64_t *numbers = read_vector(in, name, H5T_NATIVE_INT64, count);
    name_list names = {0};
    for (int64_t i = 0; i < count; i++) add_number(&names, numbers[i]);
    return names;
}

/* A dataset of strings or integers, or the first column of a table, which old AnnData files have.
 */
static name_list read_names(const archive *in, const char *name, int64_t count) {
    const hid_t array = open_vector(in, name, count), stored = H5Dget_type(array);
    if (H5Tget_class(stored) == H5T_INTEGER) return read_numbers_as_names(in, name, count);
    const bool table = H5Tget_class(stored) == H5T_COMPOUND;
    const hid_t type = string_type(in, name, table ? H5Tget_member_type(stored, 0) : stored);
    const size_t size = H5Tget_size(type);
    const hid_t item = table ? H5Tcreate(H5T_COMPOUND, size) : type;
    if (table) H5Tinsert(item, hold(H5Tget_member_name(stored, 0), free), 0, type);
    char *items = read_all(in, name, array, item, count);
    name_list names = {0};
    for (int64_t i = 0; i < count; i++) add_string(&names, type, items + (size_t)i * size);
    release(items);
    return names;
}

/* Opens an attribute of `count` items, or gives a negative id if there is none. */
static hid_t open_attribute(const archive *in, const char *name, const char *key, int64_t count) {
    const hid_t attribute = H5Aopen_by_name(in->file, name, key, H5P_DEFAULT, H5P_DEFAULT);
    if (attribute >= 0 && H5Sget_simple_extent_npoints(H5Aget_space(attribute)) != count)
        fail("%s: the %s attribute of %s must have %" PRId64 " item(s)", in->path, key, name,
             count);
    return attribute;
}

static const char *string_attribute(const archive *in, const char *name, const char *key,
                                    const char *otherwise) {
    const hid_t attribute = open_attribute(in, name, key, 1);
    if (attribute < 0) return otherwise;
    const hid_t type = string_type(in, key, H5Aget_type(attribute));
    char *item = allocate(1, H5Tget_size(type));
    need(in, key, H5Aread(attribute, type, item));
    name_list value = {0};
    add_string(&value, type, item);
    return name_at(&value, 0);
}

/* Keeps floats, and what a float holds exactly, at half the size. */
static void read_values(const archive *in, const char *name, hid_t array, int64_t count,
                        gpuk_matrix *matrix) {
    const hid_t type = H5Dget_type(array);
    if (H5Tget_size(type) <= (H5Tget_class(type) == H5T_FLOAT ? 4U : 2U))
        matrix->f32 = read_all(in, name, array, H5T_NATIVE_FLOAT, count);
    else
        matrix->f64 = read_all(in, name, array, H5T_NATIVE_DOUBLE, count);
}

/* Fills a sparse matrix whose shape and layout are set. */
static void read_sparse(const archive *in, const char *group, gpuk_matrix *matrix) {
    check_shape(in->path, matrix->genes, matrix->cells);
    const int64_t rows = rows_of(matrix), columns = columns_of(matrix);
    const char *data = text("%s/data", group);
    const int64_t *offsets = read_vector(in, text("%s/indptr", group), H5T_NATIVE_INT64, rows + 1);
    for (int64_t row = 0; row < rows; row++)
        if (offsets[0] != 0 || offsets[row + 1] < offsets[row])
            fail("%s: %s/indptr must rise from 0", in->path, group);
    matrix->offsets = offsets;
    read_values(in, data, open_vector(in, data, offsets[rows]), offsets[rows], matrix);
    /* HDF5 clamps a wider index, which then stays out of range. */
    matrix->indices = read_vector(in, text("%s/indices", group), H5T_NATIVE_INT32, offsets[rows]);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t at = offsets[row]; at < offsets[row + 1]; at++)
            if (matrix->indices[at] < 0 || matrix->indices[at] >= columns)
                fail("%s, %s %" PRId64 ": the sparse index %d of %s is out of range, 0 to %" PRId64,
                     in->path, is_by_gene(matrix) ? "gene" : "cell", row, matrix->indices[at],
                     group, columns - 1);
}

/* A dataset or sparse group of cells by genes. So their CSR, by cell, is the library's CSC. */
static gpuk_matrix read_cells_by_genes(const archive *in, const char *name) {
    int64_t shape[2] = {0};
    if (!is_group(in, name)) {
        const hid_t array = open_array(in, name, 2, shape);
        gpuk_matrix matrix = {.genes = shape[1], .cells = shape[0], .layout = GPUK_CELL_MAJOR};
        check_shape(in->path, matrix.genes, matrix.cells);
        read_values(in, name, array, shape[0] * shape[1], &matrix);
        return matrix;
    }
    hid_t attribute = open_attribute(in, name, "shape", 2);
    if (attribute < 0) attribute = open_attribute(in, name, "h5sparse_shape", 2);
    if (attribute < 0) fail("%s: the sparse group %s has no shape attribute", in->path, name);
    need(in, name, H5Aread(attribute, H5T_NATIVE_INT64, shape));
    const char *format = string_attribute(in, name, "encoding-type",
                                          string_attribute(in, name, "h5sparse_format", "csc"));
    gpuk_matrix matrix = {.genes = shape[1],
                          .cells = shape[0],
                          .layout = strncmp(format, "csr", 3) == 0 ? GPUK_CSC : GPUK_CSR};
    read_sparse(in, name, &matrix);
    return matrix;
}

static name_list read_categorical(const archive *in, const char *name, const char *codes_name,
                                  int64_t count) {
    int64_t kinds = 0;
    open_array(in, name, 1, &kinds);
    const name_list categories = read_names(in, name, kinds);
    const int64_t *codes = read_vector(in, codes_name, H5T_NATIVE_INT64, count);
    name_list names = {0};
    for (int64_t i = 0; i < count; i++)
        push_name(&names, codes[i] >= 0 && codes[i] < kinds ? name_at(&categories, codes[i]) : "");
    return names;
}

/* The row names of an AnnData data frame: plain, nullable or categorical strings. */
static name_list read_index(const archive *in, const char *frame, int64_t count) {
    if (!is_group(in, frame)) return read_names(in, frame, count);
    const char *index = text("%s/%s", frame, string_attribute(in, frame, "_index", "_index"));
    if (!is_group(in, index)) {
        /* AnnData 0.7 kept a categorical's strings apart, and its codes are no names. */
        const char *old = text("%s/__categories/%s", frame, index + strlen(frame) + 1);
        return has(in, old) ? read_categorical(in, old, index, count)
                            : read_names(in, index, count);
    }
    const char *values = text("%s/values", index);
    if (has(in, values)) return read_names(in, values, count);
    return read_categorical(in, text("%s/categories", index), text("%s/codes", index), count);
}

NORETURN static void fail_for_matrix(const archive *in, const char *name) {
    const name_list layers = members_of(in, "layers");
    const char *others = has(in, "raw/X") ? " --raw" : "";
    for (int64_t i = 0; i < LESSER(layers.count, 20); i++)
        others = text("%s%s --layer %s", others, *others ? "," : "", name_at(&layers, i));
    fail("%s: the file has no %s%s%s", in->path, name, *others ? "; it offers" : "", others);
}

static dataset read_anndata(const archive *in, const read_options *options) {
    const char *raw = !options->raw ? "" : has(in, "raw.X") ? "raw." : "raw/";
    const char *name = options->layer ? text("layers/%s", options->layer) : text("%sX", raw);
    if (!has(in, name)) fail_for_matrix(in, name);
    const gpuk_matrix matrix = read_cells_by_genes(in, name);
    return (dataset){matrix, read_index(in, text("%svar", raw), matrix.genes),
                     read_index(in, "obs", matrix.cells)};
}

static dataset read_fastpidc(const archive *in) {
    static const char *const keys[] = {"matrix_sparse_csc", "matrix_dense", "X", "matrix", "data"};
    for (size_t i = 0; i < LENGTH(keys); i++) {
        if (!has(in, keys[i])) continue;
        const gpuk_matrix matrix = read_cells_by_genes(in, keys[i]);
        return (dataset){matrix, read_names(in, "gene_names", matrix.genes), {0}};
    }
    fail("%s: the file has gene_names, but no matrix_sparse_csc, matrix_dense, X, matrix or data",
         in->path);
}

/* The group is "matrix" since Cell Ranger 3, and was named for the genome before. */
static dataset read_cell_ranger_group(const archive *in, const char *group) {
    const int64_t *shape = read_vector(in, text("%s/shape", group), H5T_NATIVE_INT64, 2);
    dataset data = {.matrix = {.genes = shape[0], .cells = shape[1], .layout = GPUK_CSC}};
    read_sparse(in, group, &data.matrix);
    data.cells = read_names(in, text("%s/barcodes", group), shape[1]);
    if (!has(in, text("%s/features", group))) {
        data.genes = read_names(in, text("%s/gene_names", group), shape[0]);
        return data;
    }
    data.genes = read_names(in, text("%s/features/name", group), shape[0]);
    const name_list types = read_names(in, text("%s/features/feature_type", group), shape[0]);
    keep_gene_expression(&data, &types, in->path);
    return data;
}

static dataset read_archive(const archive *in, const read_options *options) {
    const bool fastpidc = has(in, "gene_names");
    if (has(in, "var") && (!fastpidc || options->raw || options->layer))
        return read_anndata(in, options);
    if (options->raw || options->layer) fail("%s: --raw and --layer are for .h5ad files", in->path);
    if (fastpidc) return read_fastpidc(in);
    if (has(in, "matrix/barcodes")) return read_cell_ranger_group(in, "matrix");
    const name_list groups = members_of(in, "/");
    if (groups.count && has(in, text("%s/barcodes", name_at(&groups, 0)))) {
        if (groups.count > 1)
            fail("%s: the file has several genomes (%s); give the folder of one", in->path,
                 first_names(&groups));
        return read_cell_ranger_group(in, name_at(&groups, 0));
    }
    fail(
        "%s: the file has no var (AnnData), matrix/barcodes (Cell Ranger) or gene_names (FastPIDC)",
        in->path);
}

dataset read_hdf5(const read_options *options) {
    H5dont_atexit(); /* After a fault, its clean-up would print lines of its own. */
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    archive in = {options->path, -1};
    const char *path = strcmp(in.path, "-") == 0 ? "/dev/stdin" : in.path;
    in.file = need(&in, "it as HDF5", H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT));
    const dataset data = read_archive(&in, options);
    H5close(); /* Closes every id. */
    return data;
}
#endif
