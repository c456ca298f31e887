#include "read/hdf5/driver.h"

#include "read/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

struct driven_file {
    H5FD_t base;
    int descriptor;
    haddr_t size, end_of_addresses;
    const void *decoy; /* A read into this is only noted. */
    chunk_place noted;
};

static H5FD_t *open_file(const char *path, unsigned flags, hid_t access, haddr_t most) {
    (void)flags, (void)access, (void)most;
    struct stat status;
    const int descriptor = open(path, O_RDONLY);
    if (descriptor < 0) return NULL;
    driven_file *file = fstat(descriptor, &status) == 0 ? calloc(1, sizeof *file) : NULL;
    if (!file) {
        close(descriptor);
        return NULL;
    }
    file->descriptor = descriptor;
    file->size = (haddr_t)status.st_size;
    return &file->base;
}

static herr_t close_file(H5FD_t *file) {
    close(((driven_file *)file)->descriptor);
    free(file);
    return 0;
}

static haddr_t get_end_of_addresses(const H5FD_t *file, H5FD_mem_t kind) {
    (void)kind;
    return ((const driven_file *)file)->end_of_addresses;
}

static herr_t set_end_of_addresses(H5FD_t *file, H5FD_mem_t kind, haddr_t end) {
    (void)kind;
    ((driven_file *)file)->end_of_addresses = end;
    return 0;
}

static haddr_t get_size(const H5FD_t *file, H5FD_mem_t kind) {
    (void)kind;
    return ((const driven_file *)file)->size;
}

static herr_t get_handle(H5FD_t *file, hid_t access, void **handle) {
    (void)access;
    *handle = file;
    return 0;
}

/* HDF5 expects zeros past the end of the file. */
static herr_t read_file(H5FD_t *base, H5FD_mem_t kind, hid_t transfer, haddr_t start, size_t bytes,
                        void *to) {
    (void)kind, (void)transfer;
    driven_file *file = (driven_file *)base;
    if (to == file->decoy) {
        file->noted = (chunk_place){(int64_t)start, (uint32_t)bytes, 0};
        return 0;
    }
    const size_t there = start < file->size ? (size_t)LESSER(bytes, file->size - start) : 0;
    memset((char *)to + there, 0, bytes - there);
    return read_at(file->descriptor, to, (int64_t)there, (int64_t)start) ? 0 : -1;
}

static herr_t write_nothing(H5FD_t *file, H5FD_mem_t kind, hid_t transfer, haddr_t start,
                            size_t bytes, const void *from) {
    (void)file, (void)kind, (void)transfer, (void)start, (void)bytes, (void)from;
    return -1;
}

/* Only a writer's lock is a failure: some file systems have no locks. */
static herr_t lock_file(H5FD_t *file, hbool_t to_write) {
    (void)to_write;
    const bool locked = flock(((driven_file *)file)->descriptor, LOCK_SH | LOCK_NB) == 0;
    return locked || errno != EWOULDBLOCK ? 0 : -1;
}

hid_t register_driver(void) {
    static const H5FD_class_t driver = {
#if H5_VERSION_GE(1, 13, 2)
        .version = H5FD_CLASS_VERSION,
        .value = 511, /* Those from 256 to 511 are for private use. */
#endif
        .name = "gpuk",
        .maxaddr = INT64_MAX,
        .fc_degree = H5F_CLOSE_WEAK,
        .open = open_file,
        .close = close_file,
        .get_eoa = get_end_of_addresses,
        .set_eoa = set_end_of_addresses,
        .get_eof = get_size,
        .get_handle = get_handle,
        .read = read_file,
        .write = write_nothing,
        .lock = lock_file,
        .fl_map = H5FD_FLMAP_DICHOTOMY
    };
    return H5FDregister(&driver);
}

driven_file *file_of(hid_t dataset, hid_t driver) {
    const hid_t file = H5Iget_file_id(dataset), access = H5Fget_access_plist(file);
    void *handle = NULL;
    if (H5Pget_driver(access) == driver) H5Fget_vfd_handle(file, H5P_DEFAULT, &handle);
    H5Pclose(access);
    H5Fclose(file);
    return handle;
}

int descriptor_of(const driven_file *file) {
    return file->descriptor;
}

chunk_place find_chunk(driven_file *file, hid_t dataset, const hsize_t *corner, void *spare,
                       int64_t most_bytes) {
    const chunk_place none = {0};
    hsize_t bytes = 0;
    uint32_t skipped = 0;
    if (H5Dget_chunk_storage_size(dataset, corner, &bytes) < 0 || !bytes ||
        bytes > (hsize_t)most_bytes)
        return none;
    file->noted = none;
    file->decoy = spare;
#if H5_VERS_MAJOR >= 2
    const herr_t status =
        H5Dread_chunk2(dataset, H5P_DEFAULT, corner, &skipped, spare, &(size_t){(size_t)bytes});
#else
    const herr_t status = H5Dread_chunk(dataset, H5P_DEFAULT, corner, &skipped, spare);
#endif
    file->decoy = NULL;
    file->noted.skipped_filters = skipped;
    return status >= 0 && file->noted.bytes == bytes ? file->noted : none;
}
