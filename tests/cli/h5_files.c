#ifdef WITH_HDF5
#include "h5_files.h"

hid_t file;

void begin(const char *path) {
    file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    cr_assert_geq(file, 0);
}

void add_array(const char *name, hid_t type, hsize_t rows, hsize_t columns, const void *items) {
    add_stored_array(name, type, rows, columns, items, H5P_DEFAULT);
}

hid_t add_stored_array(const char *name, hid_t type, hsize_t rows, hsize_t columns,
                       const void *items, hid_t creation) {
    const hid_t links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    const hid_t space = H5Screate_simple(columns ? 2 : 1, (hsize_t[]){rows, columns}, NULL);
    const hid_t array = H5Dcreate2(file, name, type, space, links, creation, H5P_DEFAULT);
    cr_assert(array >= 0 &&
              (!items || H5Dwrite(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, items) >= 0));
    return array;
}

hid_t string_of(size_t size) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, size);
    return type;
}

void add_attribute(const char *name, const char *key, hid_t type, hsize_t count,
                   const void *items) {
    const hid_t attribute =
        H5Acreate_by_name(file, name, key, type, H5Screate_simple(1, &count, NULL), H5P_DEFAULT,
                          H5P_DEFAULT, H5P_DEFAULT);
    cr_assert_geq(H5Awrite(attribute, type, items), 0);
}

void add_label(const char *name, const char *key, const char *label) {
    add_attribute(name, key, string_of(H5T_VARIABLE), 1, (const void *)&label);
}

void add_names(const char *name, const char *format, int count) {
    const char **names = NEW(const char *, count);
    for (int i = 0; i < count; i++) names[i] = formatted(format, i);
    add_array(name, string_of(H5T_VARIABLE), count, 0, (const void *)names);
}

void add_dense(const char *name) {
    float values[CELLS][GENES];
    for (int i = 0; i < GENES * CELLS; i++)
        values[i % CELLS][i / CELLS] = (float)sample[i / CELLS][i % CELLS];
    add_array(name, H5T_NATIVE_FLOAT, CELLS, GENES, values);
}

void add_sparse(const char *group, bool by_cell, int64_t first_index) {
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

void begin_with_user_block(const char *path) {
    const hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_userblock(creation, 512);
    file = H5Fcreate(path, H5F_ACC_TRUNC, creation, H5P_DEFAULT);
    cr_assert_geq(file, 0);
}

void add_categorical(const char *name, const char *const *categories, int kinds, const int *codes,
                     int count) {
    add_array(formatted("%s/categories", name), string_of(H5T_VARIABLE), kinds, 0,
              (const void *)categories);
    add_array(formatted("%s/codes", name), H5T_NATIVE_INT, count, 0, codes);
}

void add_booleans(const char *name, const int8_t *values, int count) {
    const hid_t type = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(type, "FALSE", &(int8_t){0});
    H5Tenum_insert(type, "TRUE", &(int8_t){1});
    add_array(name, type, count, 0, values);
}

void add_anndata(const char *root) {
    add_sparse(formatted("%sX", root), true, 0);
    add_label(formatted("%sX", root), "encoding-type", "csr_matrix");
    add_names(formatted("%svar/_index", root), "G%d", GENES);
    add_names(formatted("%sobs/_index", root), "c%d", CELLS);
}
#endif
