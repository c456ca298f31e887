/* Writing HDF5 files for the tool to read. H5close() ends them all. */
#ifndef H5_FILES_H
#define H5_FILES_H

#include "tool.h"

#include <hdf5.h>

extern hid_t file; /* The one that was begun last. */

void begin(const char *path);
void begin_with_user_block(const char *path);

/* `columns` is 0 for a vector, and `items` NULL for an array that is only declared. */
void add_array(const char *name, hid_t type, hsize_t rows, hsize_t columns, const void *items);
hid_t add_stored_array(const char *name, hid_t type, hsize_t rows, hsize_t columns,
                       const void *items, hid_t creation);
hid_t string_of(size_t size);
void add_attribute(const char *name, const char *key, hid_t type, hsize_t count, const void *items);
void add_label(const char *name, const char *key, const char *label);
void add_names(const char *name, const char *format, int count); /* `format` takes the index. */
void add_categorical(const char *name, const char *const *categories, int kinds, const int *codes,
                     int count);
void add_booleans(const char *name, const int8_t *values, int count);

/* The sample, as cells by genes. `first_index` replaces the first index, unless it is 0. */
void add_dense(const char *name);
void add_sparse(const char *group, bool by_cell, int64_t first_index);
void add_anndata(const char *root); /* "" or a group with its slash. */

#endif
