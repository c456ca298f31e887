#include "read/hdf5/array.h"

#include "read/hdf5/driver.h"
#include "read/hdf5/filters.h"

enum {
    MOST_FILTERS = 2,
    PIECE_BYTES = 1 << 18,
    LEAST_CHUNK_BYTES = 256,
    MOST_CHUNK_BYTES = 1 << 28
};

struct stored_array {
    archive *archive;
    const char *name;
    hid_t dataset, memory_type;
    int64_t size, shape[2], chunk[2]; /* A vector has one column. */
    int64_t across, chunk_count, chunk_bytes;
    H5Z_filter_t filters[MOST_FILTERS];
    int filter_count;

    driven_file *file; /* NULL if HDF5 reads everything. */
    chunk_place *places;
    int64_t placed; /* The chunks before this have been looked up. */
    char *spare;
    decoder *decoders; /* One for each worker. */
};

static void choose_type(stored_array *s, hid_t stored, bool holds_indices, array_form *form) {
    const hid_t types[] = {[GPUK_FLOAT32] = H5T_NATIVE_FLOAT, [GPUK_FLOAT64] = H5T_NATIVE_DOUBLE,
                           [GPUK_INT8] = H5T_NATIVE_INT8,     [GPUK_UINT8] = H5T_NATIVE_UINT8,
                           [GPUK_INT16] = H5T_NATIVE_INT16,   [GPUK_UINT16] = H5T_NATIVE_UINT16,
                           [GPUK_INT32] = H5T_NATIVE_INT32,   [GPUK_UINT32] = H5T_NATIVE_UINT32,
                           [GPUK_INT64] = H5T_NATIVE_INT64,   [GPUK_UINT64] = H5T_NATIVE_UINT64};
    size_t size = H5Tget_size(stored);
    if (holds_indices && size < 4) size = 4;
    const gpuk_type whole = size == 1   ? GPUK_INT8
                            : size == 2 ? GPUK_INT16
                            : size <= 4 ? GPUK_INT32
                                        : GPUK_INT64;
    if (H5Tget_class(stored) == H5T_FLOAT && !holds_indices)
        form->type = size <= 4 ? GPUK_FLOAT32 : GPUK_FLOAT64;
    else
        form->type = (gpuk_type)(whole + (H5Tget_sign(stored) == H5T_SGN_NONE));
    s->memory_type = types[form->type];
    form->size = s->size = (int64_t)H5Tget_size(s->memory_type);
}

/* Whether the workers can undo its filters. Only the first may be the shuffle, which keeps the
 * size. */
static bool read_filters(stored_array *s, hid_t creation) {
    unsigned options = 0;
    s->filter_count = H5Pget_nfilters(creation);
    if (s->filter_count > MOST_FILTERS || H5Pget_chunk_opts(creation, &options) < 0 || options)
        return false;
    for (int i = 0; i < s->filter_count; i++) {
        unsigned size = 0;
        s->filters[i] =
            H5Pget_filter2(creation, (unsigned)i, NULL, &(size_t){1}, &size, 0, NULL, NULL);
        if (!can_undo(s->filters[i]) || (i && s->filters[0] != H5Z_FILTER_SHUFFLE) ||
            (s->filters[i] == H5Z_FILTER_SHUFFLE && size != s->size))
            return false;
    }
    return true;
}

static void close_decoder(void *thing) {
    close_scope(&((decoder *)thing)->scope);
}

/* A contiguous dataset is cut into pieces, which are read as chunks are. */
static void plan_direct_reading(stored_array *s, haddr_t contiguous_at) {
    archive *a = s->archive;
    const int64_t bands = (s->shape[0] - 1) / s->chunk[0] + 1;
    s->across = (s->shape[1] - 1) / s->chunk[1] + 1;
    s->chunk_bytes = s->chunk[0] * s->chunk[1] * s->size;
    if (s->chunk_bytes < LEAST_CHUNK_BYTES || s->chunk_bytes > MOST_CHUNK_BYTES ||
        bands > MOST_CHUNK_BYTES / s->across)
        return;
    s->chunk_count = bands * s->across;
    s->places = TAKE(a->scope, chunk_place, s->chunk_count);
    s->spare = TAKE(a->scope, char, 2 * s->chunk_bytes);
    s->decoders = TAKE(a->scope, decoder, a->in->workers);
    if (!is_sound(a->scope)) return;
    for (int worker = 0; worker < a->in->workers; worker++)
        own(a->scope, &s->decoders[worker], close_decoder);
    for (; contiguous_at != HADDR_UNDEF && s->placed < s->chunk_count; s->placed++)
        s->places[s->placed] = (chunk_place){(int64_t)contiguous_at + s->placed * s->chunk_bytes,
                                             (uint32_t)s->chunk_bytes, 0};
    s->file = file_of(s->dataset, a->driver);
}

stored_array *open_array(archive *a, const char *name, hid_t dataset, bool holds_indices,
                         array_form *form) {
    stored_array *s = is_sound(a->scope) ? TAKE(a->scope, stored_array, 1) : NULL;
    if (!s) return NULL;
    const hid_t stored = kept(a, H5Dget_type(dataset)),
                creation = kept(a, H5Dget_create_plist(dataset));
    hsize_t shape[2] = {0, 1}, chunk[2] = {1, 1};
    H5Sget_simple_extent_dims(kept(a, H5Dget_space(dataset)), shape, NULL);
    const bool is_chunked = H5Pget_chunk(creation, 2, chunk) > 0;
    *s = (stored_array){a, name, dataset, .shape = {(int64_t)shape[0], (int64_t)shape[1]},
                        .chunk = {(int64_t)chunk[0], (int64_t)chunk[1]}};
    choose_type(s, stored, holds_indices, form);
    const bool is_whole_rows = !H5Pget_nfilters(creation) && chunk[1] == shape[1];
    form->rows_in_a_chunk = is_whole_rows ? 1 : s->chunk[0];

    const haddr_t contiguous_at = is_chunked ? HADDR_UNDEF : H5Dget_offset(dataset);
    if (!is_chunked) {
        s->chunk[0] = PIECE_BYTES / (s->shape[1] * s->size) + 1;
        s->chunk[1] = s->shape[1];
    }
    const bool is_readable = is_chunked
                                 ? read_filters(s, creation) && chunk[0] && chunk[1]
                                 : H5Dget_storage_size(dataset) && contiguous_at <= INT64_MAX / 2;
    if (is_readable && s->shape[0] && H5Tequal(stored, s->memory_type) > 0)
        plan_direct_reading(s, contiguous_at);
    return is_sound(a->scope) ? s : NULL;
}

/* Some rows and columns of the array. */
typedef struct region {
    int64_t first[2], end[2];
} region;

typedef struct reading {
    stored_array *from;
    region wanted;
    char *to;
    int64_t first_chunk, chunks;
    bool *is_done; /* [chunks] */
} reading;

static region chunk_region(const stored_array *s, int64_t chunk) {
    const int64_t row = chunk / s->across * s->chunk[0], column = chunk % s->across * s->chunk[1];
    return (region){{row, column}, {row + s->chunk[0], column + s->chunk[1]}};
}

static region overlap(region a, region b) {
    return (region){{GREATER(a.first[0], b.first[0]), GREATER(a.first[1], b.first[1])},
                    {LESSER(a.end[0], b.end[0]), LESSER(a.end[1], b.end[1])}};
}

/* Where the corner of `part` lies in the bytes of `whole`. */
static int64_t place_in(const stored_array *s, region whole, region part) {
    const int64_t width = whole.end[1] - whole.first[1];
    return ((part.first[0] - whole.first[0]) * width + part.first[1] - whole.first[1]) * s->size;
}

static void look_up_chunks(stored_array *s, int64_t end) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    for (; s->placed < LESSER(end, s->chunk_count); s->placed++) {
        const region chunk = chunk_region(s, s->placed);
        const hsize_t corner[] = {(hsize_t)chunk.first[0], (hsize_t)chunk.first[1]};
        s->places[s->placed] =
            find_chunk(s->file, s->dataset, corner, s->spare, 2 * s->chunk_bytes);
    }
}

/* The chunk's values, or NULL. The last filter writes to `target`, if there is one. */
static const char *decode(const stored_array *s, decoder *d, chunk_place place, char *target) {
    char *sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = RESERVE(&d->scope, &d->sides[i], char, GREATER(s->chunk_bytes, place.bytes));
    if (!sides[0] || !sides[1] ||
        !read_at(descriptor_of(s->file), sides[0], place.bytes, place.start))
        return NULL;
    const char *from = sides[0];
    size_t bytes = place.bytes;
    for (int i = s->filter_count - 1; i >= 0; i--) {
        if (place.skipped_filters >> i & 1) continue;
        char *to = !i && target ? target : sides[from == sides[0]];
        if (!undo_filter(d, s->filters[i], from, bytes, to, (size_t)s->chunk_bytes,
                         (size_t)s->size))
            return NULL;
        from = to;
        bytes = (size_t)s->chunk_bytes;
    }
    return bytes == (size_t)s->chunk_bytes ? from : NULL;
}

static bool read_chunk(const reading *r, int64_t index, decoder *d) {
    const stored_array *s = r->from;
    const chunk_place place = s->places[index];
    const region chunk = chunk_region(s, index), part = overlap(chunk, r->wanted);
    const int64_t rows = part.end[0] - part.first[0], start = place_in(s, chunk, part);
    const int64_t row_bytes = (part.end[1] - part.first[1]) * s->size;
    const bool is_whole_rows = s->chunk[1] == s->shape[1];
    char *to = r->to + place_in(s, r->wanted, part);
    if (is_whole_rows && !s->filter_count)
        return place.bytes == s->chunk_bytes &&
               read_at(descriptor_of(s->file), to, rows * row_bytes, place.start + start);

    const char *values =
        place.bytes ? decode(s, d, place, is_whole_rows && rows == s->chunk[0] ? to : NULL) : NULL;
    if (!values || values == to) return values != NULL;
    if (is_whole_rows) memcpy(to, values + start, (size_t)(rows * row_bytes));
    for (int64_t row = 0; row < rows && !is_whole_rows; row++)
        memcpy(to + row * s->shape[1] * s->size, values + start + row * s->chunk[1] * s->size,
               (size_t)row_bytes);
    return true;
}

/* Only one thread can look chunks up, so the first item does that for the next rows. */
static void do_item(void *job, int worker, int64_t item) {
    reading *r = job;
    if (item)
        r->is_done[item - 1] = read_chunk(r, r->first_chunk + item - 1, &r->from->decoders[worker]);
    else
        look_up_chunks(r->from, r->first_chunk + 2 * r->chunks);
}

static bool read_through_hdf5(const reading *r, region part, scope *faults) {
    const stored_array *s = r->from;
    const hsize_t corner[] = {(hsize_t)part.first[0], (hsize_t)part.first[1]};
    const hsize_t sizes[] = {(hsize_t)part.end[0] - corner[0], (hsize_t)part.end[1] - corner[1]};
    const hsize_t all[] = {(hsize_t)(r->wanted.end[0] - r->wanted.first[0]), (hsize_t)s->shape[1]};
    const hid_t in_file = H5Dget_space(s->dataset);
    const hid_t in_memory = H5Screate_simple(H5Sget_simple_extent_ndims(in_file), all, NULL);
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, corner, NULL, sizes, NULL);
    H5Sselect_hyperslab(in_memory, H5S_SELECT_SET,
                        (hsize_t[]){corner[0] - (hsize_t)r->wanted.first[0], corner[1]}, NULL,
                        sizes, NULL);
    /* HDF5 leaves alone what was never written, if the file says not to fill it. */
    for (int64_t row = 0; row < (int64_t)sizes[0];
         row += sizes[1] == all[1] ? (int64_t)sizes[0] : 1)
        memset(r->to + place_in(s, r->wanted, part) + row * s->shape[1] * s->size, 0,
               (sizes[1] == all[1] ? sizes[0] : 1) * sizes[1] * (size_t)s->size);
    const bool done =
        succeeded(s->archive, faults, s->name,
                  H5Dread(s->dataset, s->memory_type, in_memory, in_file, H5P_DEFAULT, r->to));
    H5Sclose(in_memory);
    H5Sclose(in_file);
    return done;
}

void *read_rows(stored_array *from, int64_t first, int64_t end, slot *to, buffer *part) {
    reading r = {from,
                 {{first, 0}, {end, from->shape[1]}},
                 .to =
                     reserve(&to->scope, part, (end - first) * from->shape[1], (size_t)from->size)};
    if (!r.to || first == end) return r.to;
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    if (!from->file) return read_through_hdf5(&r, r.wanted, &to->scope) ? r.to : NULL;

    r.first_chunk = first / from->chunk[0] * from->across;
    r.chunks = ((end - 1) / from->chunk[0] + 1) * from->across - r.first_chunk;
    r.is_done = TAKE(&to->scope, bool, r.chunks);
    if (!r.is_done) return NULL;
    look_up_chunks(from, r.first_chunk + r.chunks);
    run_workers(&(work_plan){&r, from->archive->in->workers, r.chunks + 1, .work = do_item});
    for (int64_t i = 0; i < r.chunks && is_sound(&to->scope); i++)
        if (!r.is_done[i])
            read_through_hdf5(&r, overlap(chunk_region(from, r.first_chunk + i), r.wanted),
                              &to->scope);
    disown(&to->scope, r.is_done);
    return is_sound(&to->scope) ? r.to : NULL;
}
