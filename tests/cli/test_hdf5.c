#include "tool.h"

TOOL_SUITE(hdf5);

#ifndef WITH_HDF5
Test(hdf5, says_what_to_install) {
    save("a.h5", "\x89HDF\r\n\x1A\n");
    expect_refusal(1, "a.h5", "install libhdf5-dev");
}
#else
#include <hdf5.h>

static hid_t file;

static void begin(const char *path) {
    file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    cr_assert_geq(file, 0);
}

/* `columns` is 0 for a vector, and `items` NULL for an array that is only declared. */
static void add_array(const char *name, hid_t type, hsize_t rows, hsize_t columns,
                      const void *items) {
    const hid_t links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    const hid_t space = H5Screate_simple(columns ? 2 : 1, (hsize_t[]){rows, columns}, NULL);
    const hid_t array = H5Dcreate2(file, name, type, space, links, H5P_DEFAULT, H5P_DEFAULT);
    cr_assert(array >= 0 &&
              (!items || H5Dwrite(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, items) >= 0));
}

static hid_t string_of(size_t size) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, size);
    return type;
}

static void add_attribute(const char *name, const char *key, hid_t type, hsize_t count,
                          const void *items) {
    const hid_t attribute =
        H5Acreate_by_name(file, name, key, type, H5Screate_simple(1, &count, NULL), H5P_DEFAULT,
                          H5P_DEFAULT, H5P_DEFAULT);
    cr_assert_geq(H5Awrite(attribute, type, items), 0);
}

static void add_label(const char *name, const char *key, const char *label) {
    add_attribute(name, key, string_of(H5T_VARIABLE), 1, (const void *)&label);
}

/* `format` takes each name's index. */
static void add_names(const char *name, const char *format, int count) {
    const char **names = NEW(const char *, count);
    for (int i = 0; i < count; i++) names[i] = formatted(format, i);
    add_array(name, string_of(H5T_VARIABLE), count, 0, (const void *)names);
}

static void add_dense(const char *name) {
    float values[CELLS][GENES];
    for (int i = 0; i < GENES * CELLS; i++)
        values[i % CELLS][i / CELLS] = (float)sample[i / CELLS][i % CELLS];
    add_array(name, H5T_NATIVE_FLOAT, CELLS, GENES, values);
}

/* `first_index` replaces the first index, unless it is 0. */
static void add_sparse(const char *group, bool by_cell, int64_t first_index) {
    const int rows = by_cell ? CELLS : GENES;
    double values[GENES * CELLS];
    int64_t indices[GENES * CELLS];
    int32_t offsets[CELLS + 1] = {0}, used = 0;
    for (int row = 0; row < rows; offsets[++row] = used)
        for (int column = 0; column < GENES + CELLS - rows; column++) {
            values[used] = by_cell ? sample[column][row] : sample[row][column];
            indices[used] = column;
            used += values[used] != 0;
        }
    if (first_index) indices[0] = first_index;
    add_array(formatted("%s/data", group), H5T_NATIVE_DOUBLE, used, 0, values);
    add_array(formatted("%s/indices", group), H5T_NATIVE_INT64, used, 0, indices);
    add_array(formatted("%s/indptr", group), H5T_NATIVE_INT32, rows + 1, 0, offsets);
    add_attribute(group, "shape", H5T_NATIVE_INT, 2, (int[]){CELLS, GENES});
}

Test(hdf5, anndata) {
    begin("a.h5ad");
    add_dense("X");
    add_sparse("layers/counts", false, 0);
    add_label("layers/counts", "encoding-type", "csc_matrix");
    add_sparse("raw/X", true, 0);
    add_label("raw/X", "encoding-type", "csr_matrix");
    add_names("var/symbol/values", "G%d", GENES);
    add_label("var", "_index", "symbol");
    add_names("raw/var/_index/categories", "R%d", GENES);
    add_array("raw/var/_index/codes", H5T_NATIVE_INT, GENES, 0, (int[]){0, 1, 2, 3, 4, 5, 6, 7});
    add_names("obs/_index", "c%d", CELLS);
    H5close();
    output_of("seq 20 119 | sed s/^/c/ >cells");
    const char *want = EDGES("m.tsv --cells cells --top-variable 6");
    cr_assert_str_eq(EDGES("a.h5ad --cells cells --top-variable 6"), want);
    cr_assert_str_eq(EDGES("a.h5ad --cells cells --top-variable 6 --layer counts"), want);
    cr_assert_str_eq(EDGES("a.h5ad --raw"), EDGES("m.tsv | tr G R"));
    expect_refusal(1, "a.h5ad --layer x", "no layers/x; it offers --raw, --layer counts");
    output_of("head -c 9000 a.h5ad >cut.h5ad");
    expect_refusal(1, "cut.h5ad", "cut.h5ad: cannot read it as HDF5: truncated file");
}

Test(hdf5, old_anndata_with_tables) {
    begin("a.h5ad");
    add_dense("X");
    char names[CELLS][8];
    for (int i = 0; i < CELLS; i++) sprintf(names[i], "G%d", i);
    const hid_t row = H5Tcreate(H5T_COMPOUND, 8);
    H5Tinsert(row, "index", 0, string_of(8));
    add_array("var", row, GENES, 0, names);
    add_array("obs", row, CELLS, 0, names);
    H5close();
    cr_assert_str_eq(EDGES("a.h5ad"), EDGES("m.tsv"));
}

Test(hdf5, indexes_of_integers_and_of_old_codes) {
    const int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int coded = 0; coded < 2; coded++) {
        begin("a.h5ad");
        add_dense("X");
        add_array("var/_index", H5T_NATIVE_INT, GENES, 0, numbers);
        if (coded) add_names("var/__categories/_index", "G%d", GENES);
        add_array("obs/_index", H5T_NATIVE_INT, CELLS, 0, NULL);
        H5close();
        cr_assert_str_eq(EDGES("a.h5ad"), coded ? EDGES("m.tsv") : EDGES("m.tsv | tr -d G"));
    }
    cr_assert_str_eq(EDGES("- <a.h5ad"), EDGES("m.tsv"));
}

Test(hdf5, fastpidc) {
    begin("sparse.h5");
    add_names("gene_names", "G%d", GENES);
    add_sparse("matrix_sparse_csc", false, 0);
    add_array("X", H5T_NATIVE_FLOAT, CELLS, GENES, NULL);
    begin("dense.h5");
    add_names("gene_names", "G%d", GENES);
    add_dense("data");
    H5close();
    cr_assert_str_eq(EDGES("sparse.h5"), EDGES("m.tsv"));
    cr_assert_str_eq(EDGES("dense.h5"), EDGES("m.tsv"));
    expect_refusal(1, "dense.h5 --raw", "for .h5ad files");
}

static void begin_cell_ranger(const char *path, const char *group, const char *names) {
    begin(path);
    add_sparse(group, true, 0);
    add_array(formatted("%s/shape", group), H5T_NATIVE_INT, 2, 0, (int[]){GENES, CELLS});
    add_names(formatted("%s/barcodes", group), "c%d", CELLS);
    add_names(formatted("%s/%s", group, names), "G%d", GENES);
}

Test(hdf5, cell_ranger) {
    begin_cell_ranger("two.h5", "hg19", "gene_names");
    add_names("mm10/barcodes", "c%d", CELLS);
    begin_cell_ranger("old.h5", "GRCh38", "gene_names");
    begin_cell_ranger("new.h5", "matrix", "features/name");
    char types[GENES][20] = {"Antibody Capture"};
    for (int gene = 1; gene < GENES; gene++) sprintf(types[gene], "Gene Expression");
    add_array("matrix/features/feature_type", string_of(20), GENES, 0, types);
    H5close();
    expect_refusal(1, "two.h5", "several genomes (hg19, mm10)");
    cr_assert_str_eq(EDGES("old.h5"), EDGES("m.tsv"));
    cr_assert_str_eq(EDGES("new.h5"), output_of("sed 2d m.tsv | gpuk-pidc - -q -o -"));
}

Test(hdf5, a_missing_filter_is_named) {
    begin("a.h5");
    add_names("gene_names", "G%d", GENES);
    const hsize_t shape[] = {CELLS, GENES};
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 2, shape);
    H5Pset_filter(creation, 300, H5Z_FLAG_OPTIONAL, 0, NULL); /* An id that is kept for tests. */
    H5Dcreate2(file, "X", H5T_NATIVE_FLOAT, H5Screate_simple(2, shape, NULL), H5P_DEFAULT, creation,
               H5P_DEFAULT);
    H5close();
    expect_refusal(1, "a.h5", "save the file with gzip compression");
}

Test(hdf5, faults) {
    const char *files[][2] = {{"index.h5", "a sparse index is out"},
                              {"huge.h5", "huge.h5: X needs 4000000.0 GB"},
                              {"many.h5", "past the limit"},
                              {"names.h5", "gene_names has 8 entries, but the matrix needs 9"},
                              {"nan.h5", "nan.h5, gene G2, cell 3: the value is NaN"},
                              {"none.h5", "no matrix_sparse_csc"}};
    sample[2][3] = NAN;
    for (int i = 0; i < COUNT(files); i++) {
        begin(files[i][0]);
        add_names("gene_names", "G%d", GENES);
        if (i == 0) add_sparse("X", false, (int64_t)1 << 32);
        if (i == 1) add_array("X", H5T_NATIVE_FLOAT, 1000000000, 1000000, NULL);
        if (i == 2) add_array("X", H5T_NATIVE_FLOAT, 1, 2000000, NULL);
        if (i == 3) add_array("X", H5T_NATIVE_FLOAT, CELLS, GENES + 1, NULL);
        if (i == 4) add_dense("X");
        H5close();
        expect_refusal(1, files[i][0], files[i][1]);
    }
    begin("empty.h5");
    H5close();
    expect_refusal(1, "empty.h5", "no var (AnnData)");
}
#endif
