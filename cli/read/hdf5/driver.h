/* A read-only file driver for HDF5 that can say where a chunk lies, in place of reading it.
 *
 * HDF5 reads on one thread, and before 1.14 its own query for a chunk's place walks the whole index
 * each time. Asking it to read the chunk through this driver takes one look-up in any release. */
#ifndef CLI_READ_HDF5_DRIVER_H
#define CLI_READ_HDF5_DRIVER_H

#include "scope.h"

#include <hdf5.h>

hid_t register_driver(void);

typedef struct driven_file driven_file;

/* The file that holds a dataset, or NULL if this driver did not open it. */
driven_file *file_of(hid_t dataset, hid_t driver);
int descriptor_of(const driven_file *file);

typedef struct chunk_place {
    int64_t start;
    uint32_t bytes;           /* 0 if the chunk is missing, or HDF5 must read it. */
    uint32_t skipped_filters; /* A bit for each. */
} chunk_place;

/* `spare` has room for `most_bytes`, and is seldom touched. */
chunk_place find_chunk(driven_file *file, hid_t dataset, const hsize_t *corner, void *spare,
                       int64_t most_bytes);

#endif
