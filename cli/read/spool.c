#include "read/spool.h"

typedef struct stored_piece {
    parcel packed; /* The lengths, the indices and the values. */
    int64_t first_row, first_entry, value_size;
} stored_piece;

struct spool {
    input *in;
    stash *stash;
    gpuk_layout layout;
    buffer pieces; /* One more follows them, at which the rows and entries end. */
    int64_t count;
    int64_t value_size;     /* The largest. */
    uint32_t unwanted_bits; /* Of an index. */
    int64_t *first_piece_of_block;
};

spool *open_spool(input *in, gpuk_layout layout) {
    spool *made = TAKE(in->scope, spool, 1);
    if (!made) return NULL;
    *made = (spool){in, open_stash(in->scope, in->options.choosing), layout, .value_size = 4};
    return made->stash && RESERVE(in->scope, &made->pieces, stored_piece, 1) ? made : NULL;
}

stash *stash_of(spool *of) {
    return of->stash;
}

void mask_indices(spool *of, uint32_t mask) {
    of->unwanted_bits = ~mask;
}

bool pack_piece(spool *to, scope *s, piece *rows) {
    rows->value_size = narrow_values(rows->values.bytes, rows->entries);
    const span spans[] = {{rows->lengths.bytes, rows->rows * 4},
                          {rows->indices.bytes, rows->entries * 4},
                          {rows->values.bytes, rows->entries * rows->value_size}};
    return stash_spans(to->stash, s, spans, LENGTH(spans), &rows->packed);
}

bool add_piece(spool *to, const piece *rows) {
    stored_piece *pieces = RESERVE(to->in->scope, &to->pieces, stored_piece, to->count + 2);
    if (!pieces) return false;
    if (!rows->rows && !rows->entries) return true;
    stored_piece *added = &pieces[to->count++];
    added->packed = rows->packed;
    added->value_size = rows->value_size;
    added[1].first_row = added->first_row + rows->rows;
    added[1].first_entry = added->first_entry + rows->entries;
    to->value_size = GREATER(to->value_size, rows->value_size);
    return true;
}

typedef struct unpacking {
    const spool *from;
    const stored_piece *first;
    slot *to;
    scope faults[MOST_WORKERS];
} unpacking;

static void unpack_piece(void *job, int worker, int64_t item) {
    unpacking *u = job;
    const stored_piece *p = u->first + item;
    const stash *from = u->from->stash;
    scope *s = &u->faults[worker];
    const int64_t rows = p[1].first_row - p->first_row, count = p[1].first_entry - p->first_entry;
    int64_t at = p->first_entry - u->first->first_entry;
    int64_t *ends = (int64_t *)u->to->offsets.bytes + (p->first_row - u->first->first_row) + 1;
    uint32_t *indices = (uint32_t *)u->to->indices.bytes + at;
    char *values = (char *)u->to->values.bytes + at * u->from->value_size;
    char *lengths = (char *)ends + rows * 4; /* Each is read before an end takes its place. */
    if (!read_parcel(from, s, &p->packed, 0, rows * 4, lengths) ||
        !read_parcel(from, s, &p->packed, rows * 4, count * 4, indices) ||
        !read_parcel(from, s, &p->packed, (rows + count) * 4, count * p->value_size, values))
        return;
    if (p->value_size < u->from->value_size) widen_values(values, count);
    const uint32_t unwanted = u->from->unwanted_bits;
    for (int64_t i = 0; unwanted && i < count; i++) indices[i] &= ~unwanted;
    for (int64_t row = 0; row < rows; row++) {
        int32_t length = 0;
        memcpy(&length, lengths + row * 4, sizeof length);
        ends[row] = at += length;
    }
}

static bool fill(void *source, int64_t index, slot *to) {
    const spool *from = source;
    const stored_piece *pieces = from->pieces.bytes;
    const stored_piece *first = pieces + from->first_piece_of_block[index];
    const stored_piece *end = pieces + from->first_piece_of_block[index + 1];
    const int64_t rows = end->first_row - first->first_row;
    const int64_t count = end->first_entry - first->first_entry;
    to->block =
        (gpuk_block){.values = reserve(&to->scope, &to->values, count, (size_t)from->value_size),
                     .type = from->value_size == 4 ? GPUK_FLOAT32 : GPUK_FLOAT64,
                     .layout = from->layout,
                     .rows = rows,
                     .offsets = RESERVE(&to->scope, &to->offsets, int64_t, rows + 1),
                     .indices = RESERVE(&to->scope, &to->indices, int32_t, count),
                     .wide_offsets = true};
    if (!is_sound(&to->scope)) return false;
    unpacking job = {.from = from, .first = first, .to = to};
    run_workers(&(work_plan){&job, from->in->workers, end - first, .work = unpack_piece});
    for (int worker = 0; worker < from->in->workers; worker++)
        pass_failure(&to->scope, &job.faults[worker]);
    return is_sound(&to->scope);
}

static void forget(void *source, int64_t index) {
    spool *from = source;
    const int64_t *first = from->first_piece_of_block + index;
    for (int64_t i = first[0]; i < first[1]; i++)
        drop_parcel(from->stash, &((stored_piece *)from->pieces.bytes)[i].packed);
    return_memory();
}

bool finish_spool(spool *done) {
    input *in = done->in;
    const stored_piece *pieces = done->pieces.bytes;
    const int64_t wanted = entries_for_a_block(in, pieces[done->count].first_entry);
    int64_t *first = done->first_piece_of_block = TAKE(in->scope, int64_t, done->count + 1);
    if (!first) return false;
    for (int64_t end = 1; end <= done->count; end++)
        if (end == done->count ||
            (pieces[end + 1].first_row > pieces[end].first_row &&
             pieces[end].first_entry - pieces[first[in->blocks]].first_entry >= wanted))
            first[++in->blocks] = end;
    in->block_source = done;
    in->fill = fill;
    in->forget = forget;
    return true;
}
