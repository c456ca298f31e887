/* NumPy's .npy. Floats in a regular file go to the library straight from the page cache. */
#include "dataset.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#ifndef MAP_POPULATE
#define MAP_POPULATE 0
#endif

typedef struct array_header {
    char order, kind;
    int size;
    bool column_major;
    int64_t rows, columns;
    int64_t bytes; /* Of the header itself. */
} array_header;

/* Where the value of `key` begins in the header's dictionary. */
static const char *value_of(const source *in, const char *dictionary, const char *key) {
    const char *at = strstr(dictionary, key);
    if (at) at = strchr(at, ':');
    if (!at) fail("%s: the .npy header has no '%s'", in->path, key);
    return at + 1 + strspn(at + 1, " ");
}

static array_header read_array_header(source *in) {
    unsigned char start[12] = {0};
    read_bytes(in, start, 10);
    if (start[6] > 1) read_bytes(in, start + 10, 2);
    const int64_t length = start[8] | start[9] << 8;
    if (start[10] || start[11]) fail("%s: the .npy header is too long", in->path);
    char *dictionary = NEW(char, length + 1), digit = 0, quote = 0;
    read_bytes(in, dictionary, length);

    array_header header = {.bytes = (start[6] > 1 ? 12 : 10) + length};
    header.column_major = *value_of(in, dictionary, "fortran_order") == 'T';
    const char *type = value_of(in, dictionary, "descr");
    if (sscanf(type, "'%c%c%c%c", &header.order, &header.kind, &digit, &quote) != 4 ||
        quote != '\'' || !strchr("fiub", header.kind) ||
        !strchr(header.kind == 'f' ? "248" : "1248", digit))
        fail("%s: the type %.6s is not float16, float32, float64, an integer or bool", in->path,
             type);
    header.size = digit - '0';

    int end = 0;
    sscanf(value_of(in, dictionary, "shape"), "(%18" SCNd64 " ,%18" SCNd64 " )%n", &header.rows,
           &header.columns, &end);
    if (!end) fail("%s: the array must have two dimensions, genes by cells", in->path);
    return header;
}

typedef struct mapping {
    void *start;
    size_t bytes;
} mapping;

static void unmap(void *thing) {
    mapping *map = thing;
    munmap(map->start, map->bytes);
    free(map);
}

static const char *map_file(const source *in, int64_t bytes) {
    void *start =
        mmap(NULL, (size_t)bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, in->descriptor, 0);
    mapping *map = start == MAP_FAILED ? NULL : malloc(sizeof *map);
    if (!map) fail("%s: %s", in->path, strerror(errno));
    *map = (mapping){start, (size_t)bytes};
    hold(map, unmap);
    return start;
}

static double from_half(uint64_t bits) {
    const int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    if (exponent == 31) return fraction ? NAN : INFINITY;
    const double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static double decode(const array_header *header, const unsigned char *bytes) {
    uint64_t bits = 0;
    for (int i = 0; i < header->size; i++)
        bits = bits << 8 | bytes[header->order == '>' ? i : header->size - 1 - i];
    const uint64_t sign = (uint64_t)1 << (8 * header->size - 1);
    if (header->kind == 'i') return (double)(int64_t)((bits ^ sign) - sign);
    if (header->kind != 'f') return (double)bits;
    if (header->size == 2) return from_half(bits);
    const union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    const union {
        uint64_t bits;
        double value;
    } wide = {bits};
    return header->size == 4 ? narrow.value : wide.value;
}

static const double *convert(source *in, const array_header *header, int64_t count) {
    require_memory(in->path, count, sizeof(double));
    double *values = NEW(double, count);
    unsigned char chunk[1 << 14] = {0};
    for (int64_t done = 0; done < count;) {
        const int64_t part = LESSER(count - done, (int64_t)sizeof chunk / header->size);
        read_bytes(in, chunk, part * header->size);
        for (int64_t i = 0; i < part; i++)
            values[done++] = decode(header, chunk + i * header->size);
    }
    return values;
}

dataset read_npy(source *in, const read_options *options) {
    const array_header header = read_array_header(in);
    check_table_shape(options, header.rows, header.columns);
    const int64_t count = header.rows * header.columns, bytes = header.bytes + count * header.size;
    struct stat status;
    const bool plain = source_is_plain_file(in) && fstat(in->descriptor, &status) == 0;
    if (plain && status.st_size < bytes)
        fail("%s: the file is truncated: its shape needs %" PRId64 " bytes, and it has %" PRId64,
             in->path, bytes, (int64_t)status.st_size);
    require_memory(in->path, count, (size_t)header.size);

    gpuk_matrix matrix = {.genes = header.rows,
                          .cells = header.columns,
                          .layout = header.column_major ? GPUK_CELL_MAJOR : GPUK_GENE_MAJOR};
    const char native = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<';
    const bool as_in_memory = header.kind == 'f' && header.size > 2 && header.order == native;
    if (!plain || !as_in_memory || header.bytes % header.size) {
        matrix.f64 = convert(in, &header, count);
    } else {
        const void *values = map_file(in, bytes) + header.bytes;
        matrix.f32 = header.size == 4 ? values : NULL;
        matrix.f64 = header.size == 8 ? values : NULL;
    }
    return (dataset){.matrix = matrix};
}
