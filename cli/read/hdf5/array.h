/* A large dataset of one or two dimensions, read some rows at a time on all cores.
 *
 * The workers read and decode its chunks themselves. What they cannot, HDF5 reads: other filters
 * and types, and chunks that are missing or damaged. So the values and the errors are HDF5's. */
#ifndef CLI_READ_HDF5_ARRAY_H
#define CLI_READ_HDF5_ARRAY_H

#include "read/hdf5/archive.h"

typedef struct stored_array stored_array;

typedef struct array_form {
    gpuk_type type; /* In memory. */
    int64_t size;
    int64_t rows_in_a_chunk; /* Reading part of these costs as much as all. */
} array_form;

/* Indices are read as int32_t or int64_t, and values in their own type. */
stored_array *open_array(archive *a, const char *name, hid_t dataset, bool holds_indices,
                         array_form *form);
/* Returns the rows from `first` to `end`, in a buffer of the slot; or NULL. */
void *read_rows(stored_array *from, int64_t first, int64_t end, slot *to, buffer *part);

#endif
