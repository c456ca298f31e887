/* NumPy's .npy. A plain file is read again for each pass, and not mapped: a mapping kills the
 * process if the file is cut. Other input waits in a stash. */
#include "read/format.h"
#include "read/stash.h"

#include <sys/stat.h>

enum { PIECE_BYTES = 1 << 20 };

typedef struct array {
    input *in;
    source *file;
    gpuk_type type;
    int64_t size;
    bool is_swapped, column_major;
    int64_t header_bytes, rows, row_bytes, rows_in_a_block;
    stash *stash;
    parcel *parcels; /* One for each block. */
} array;

/* Where the value of `key` begins in the header's dictionary. */
static const char *value_of(const source *file, const char *dictionary, const char *key) {
    const char *at = strstr(dictionary, key);
    if (at) at = strchr(at, ':');
    if (!at) record_failure(file->owner, "%s: the .npy header has no '%s'", file->path, key);
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static bool set_type(array *a, const char *description) {
    static const struct {
        const char *code;
        gpuk_type type;
    } known[] = {{"f2'", GPUK_FLOAT16}, {"f4'", GPUK_FLOAT32}, {"f8'", GPUK_FLOAT64},
                 {"i1'", GPUK_INT8},    {"i2'", GPUK_INT16},   {"i4'", GPUK_INT32},
                 {"i8'", GPUK_INT64},   {"u1'", GPUK_UINT8},   {"u2'", GPUK_UINT16},
                 {"u4'", GPUK_UINT32},  {"u8'", GPUK_UINT64},  {"b1'", GPUK_UINT8}};
    for (size_t i = 0; i < LENGTH(known); i++) {
        if (*description != '\'' || !description[1] || !starts_with(description + 2, known[i].code))
            continue;
        a->type = known[i].type;
        a->size = known[i].code[1] - '0';
        a->is_swapped = description[1] == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '<' : '>');
        return true;
    }
    return REFUSE(a->in->scope,
                  "%s: the type %.6s is not float16, float32, float64, an integer or bool",
                  a->file->path, description);
}

static bool read_header(array *a) {
    source *file = a->file;
    unsigned char start[12] = {0};
    if (!read_bytes(file, start, 10) || (start[6] > 1 && !read_bytes(file, start + 10, 2)))
        return false;
    if (start[10] || start[11])
        return REFUSE(file->owner, "%s: the .npy header is too long", file->path);
    const int64_t length = start[8] | start[9] << 8;
    char *dictionary = TAKE(file->owner, char, length + 1);
    if (!dictionary || !read_bytes(file, dictionary, length)) return false;
    a->header_bytes = (start[6] > 1 ? 12 : 10) + length;
    a->column_major = *value_of(file, dictionary, "fortran_order") == 'T';
    if (!set_type(a, value_of(file, dictionary, "descr"))) return false;

    int64_t genes = 0, cells = 0;
    int end = 0;
    sscanf(value_of(file, dictionary, "shape"), "(%18" SCNd64 " ,%18" SCNd64 " )%n", &genes, &cells,
           &end);
    if (!end)
        return REFUSE(file->owner, "%s: the array must have two dimensions, genes by cells",
                      file->path);
    if (!set_shape(a->in, genes, cells)) return false;
    const int64_t columns = a->column_major ? genes : cells;
    a->rows = a->column_major ? cells : genes;
    a->row_bytes = columns * a->size;
    a->rows_in_a_block = GREATER(entries_for_a_block(a->in, genes * cells) / columns, 1);
    a->in->blocks = (a->rows - 1) / a->rows_in_a_block + 1;
    return true;
}

static int64_t rows_of_block(const array *a, int64_t index) {
    return LESSER(a->rows_in_a_block, a->rows - index * a->rows_in_a_block);
}

static void swap_bytes(char *values, int64_t bytes, int64_t size) {
    for (char *value = values; value < values + bytes; value += size)
        for (char *low = value, *high = value + size - 1; low < high; low++, high--) {
            const char kept = *low;
            *low = *high;
            *high = kept;
        }
}

typedef struct filling {
    const array *from;
    int64_t index, bytes;
    char *to;
    scope faults[MOST_WORKERS];
} filling;

static void fill_piece(void *job, int worker, int64_t item) {
    filling *f = job;
    const array *a = f->from;
    const int64_t start = item * PIECE_BYTES, bytes = LESSER(f->bytes - start, PIECE_BYTES);
    const int64_t place = a->header_bytes + f->index * a->rows_in_a_block * a->row_bytes + start;
    if (a->stash)
        read_parcel(a->stash, &f->faults[worker], &a->parcels[f->index], start, bytes,
                    f->to + start);
    else if (!read_at(a->file->descriptor, f->to + start, bytes, place))
        record_failure(&f->faults[worker], "%s: cannot read byte %" PRId64, a->file->path, place);
    if (a->is_swapped) swap_bytes(f->to + start, bytes, a->size);
}

static bool fill(void *source, int64_t index, slot *to) {
    const array *a = source;
    const int64_t rows = rows_of_block(a, index), bytes = rows * a->row_bytes;
    filling job = {a, index, bytes, .to = RESERVE(&to->scope, &to->values, char, bytes)};
    if (!job.to) return false;
    run_workers(
        &(work_plan){&job, a->in->workers, (bytes - 1) / PIECE_BYTES + 1, .work = fill_piece});
    for (int worker = 0; worker < a->in->workers; worker++)
        pass_failure(&to->scope, &job.faults[worker]);
    to->block = (gpuk_block){.values = job.to,
                             .type = a->type,
                             .layout = a->column_major ? GPUK_CELL_MAJOR : GPUK_GENE_MAJOR,
                             .rows = rows};
    return is_sound(&to->scope);
}

static void forget(void *source, int64_t index) {
    const array *a = source;
    drop_parcel(a->stash, &a->parcels[index]);
    return_memory();
}

static bool stash_blocks(array *a) {
    input *in = a->in;
    if (!in->options.choosing &&
        !fits_memory(in->scope, a->file->path, a->rows, (size_t)a->row_bytes))
        return false;
    a->stash = open_stash(in->scope, in->options.choosing);
    a->parcels = TAKE(in->scope, parcel, in->blocks);
    char *block = TAKE(in->scope, char, rows_of_block(a, 0) * a->row_bytes);
    for (int64_t index = 0; index < in->blocks && is_sound(in->scope); index++) {
        const span all = {block, rows_of_block(a, index) * a->row_bytes};
        if (read_bytes(a->file, block, all.size))
            stash_spans(a->stash, in->scope, &all, 1, &a->parcels[index]);
    }
    disown(in->scope, block);
    in->forget = forget;
    return is_sound(in->scope);
}

bool open_npy(input *in, source *file) {
    if (in->options.gene_names)
        return REFUSE(in->scope, "%s: a .npy file has no columns for --gene-names", file->path);
    array *a = in->block_source = TAKE(in->scope, array, 1);
    if (!a) return false;
    *a = (array){.in = in, .file = file};
    in->fill = fill;
    if (!read_header(a)) return false;
    struct stat status;
    if (!source_is_plain_file(file) || fstat(file->descriptor, &status) != 0)
        return stash_blocks(a);
    const int64_t bytes = a->header_bytes + a->rows * a->row_bytes;
    return status.st_size >= bytes || REFUSE(in->scope,
                                             "%s: the file is truncated: its shape needs %" PRId64
                                             " bytes, and it has %" PRId64,
                                             file->path, bytes, (int64_t)status.st_size);
}
