/* The entries of a Matrix Market file, which come in any order and may repeat.
 *
 * The cells are cut into bands. First the workers parse passages, and stash each passage's entries
 * band by band. Then they take a band each. If it is in the order of its cells and has no repeats,
 * as in most files, the spool takes it where it lies. Otherwise it is sorted and added up first. */
#include "read/market_lines.h"
#include "read/spool.h"

enum { BAND_ENTRIES = 1 << 16, MOST_BANDS = 1 << 11 };

/* A passage's entries in one band: the low 32 bits of their keys, and then their values. */
typedef struct slice {
    parcel packed;
    int32_t band, count, value_size;
    int64_t next; /* The band's next slice, or 0. */
} slice;

typedef struct band {
    int64_t first, last, entries; /* Slices are numbered from 1. */
} band;

typedef struct worker_state {
    entry_parser parsed;
    buffer ends, slices, last_place, last_cell;
    int64_t slice_count;
    piece rows;         /* Sorted, with the low bits of the keys for indices. */
    int64_t next_slice; /* The first of those that hold the rows' entries instead, or 0. */
} worker_state;

typedef struct sorter {
    const market *m;
    stash *stash;
    spool *spool;
    worker_state *workers;
    int cell_bits; /* Of a cell within its band. With the gene's, they are at most 32. */
    int64_t band_count, slice_count, entries_read;
    band *bands;
    buffer slices;
} sorter;

/* Sorts the parsed entries into the worker's rows, by the part that their keys have above `shift`.
 * Returns where each part ends, or NULL. Files are mostly in order, so it goes run by run. */
static const int64_t *sort_by_part(worker_state *w, int shift, int64_t parts) {
    scope *faults = &w->parsed.text.scope;
    const int64_t count = w->parsed.count;
    const uint64_t *keys = w->parsed.keys.bytes;
    const double *values = w->parsed.values.bytes;
    int64_t *ends = RESERVE(faults, &w->ends, int64_t, parts + 1);
    uint32_t *sorted_keys = RESERVE(faults, &w->rows.indices, uint32_t, count);
    double *sorted_values = RESERVE(faults, &w->rows.values, double, count);
    if (!ends || !sorted_keys || !sorted_values) return NULL;
    memset(ends, 0, (size_t)(parts + 1) * sizeof *ends);
    for (int64_t i = 0, start = 0; i < count; start = i) {
        const uint64_t part = keys[i] >> shift;
        while (i < count && keys[i] >> shift == part) i++;
        ends[part + 1] += i - start;
    }
    for (int64_t part = 0; part < parts; part++) ends[part + 1] += ends[part];
    for (int64_t i = 0; i < count;) {
        const uint64_t part = keys[i] >> shift;
        int64_t to = ends[part];
        for (; i < count && keys[i] >> shift == part; i++, to++) {
            sorted_keys[to] = (uint32_t)keys[i];
            sorted_values[to] = values[i];
        }
        ends[part] = to;
    }
    return ends;
}

static void stash_by_band(const sorter *s, worker_state *w) {
    scope *faults = &w->parsed.text.scope;
    const int64_t *ends = sort_by_part(w, s->m->gene_bits + s->cell_bits, s->band_count);
    slice *slices = RESERVE(faults, &w->slices, slice, s->band_count);
    for (int64_t at = 0, start = 0; ends && slices && at < s->band_count; start = ends[at++]) {
        const int64_t count = ends[at] - start;
        if (!count) continue;
        double *values = (double *)w->rows.values.bytes + start;
        const int64_t size = narrow_values(values, count);
        slice *made = &slices[w->slice_count++];
        *made = (slice){.band = (int32_t)at, .count = (int32_t)count, .value_size = (int32_t)size};
        const span spans[] = {{(uint32_t *)w->rows.indices.bytes + start, count * 4},
                              {values, count * size}};
        stash_spans(s->stash, faults, spans, LENGTH(spans), &made->packed);
    }
}

static bool take_passage(void *job, int worker) {
    sorter *s = job;
    return next_passage(s->m->file, &s->workers[worker].parsed.text);
}

static void parse_passage(void *job, int worker, int64_t item) {
    (void)item;
    const sorter *s = job;
    worker_state *w = &s->workers[worker];
    w->slice_count = 0;
    if (parse_entries(s->m, &w->parsed) && !s->m->is_dense) stash_by_band(s, w);
}

static bool add_passage(void *job, int worker) {
    sorter *s = job;
    const market *m = s->m;
    worker_state *w = &s->workers[worker];
    if (!finish_passage(m->file, &w->parsed.text)) return false;
    if (w->parsed.entries > m->entries - s->entries_read)
        return REFUSE(m->in->scope, "%s: more entries than the %" PRId64 " declared", m->file->path,
                      m->entries);
    if (m->is_dense) {
        place_dense_values(m, &w->parsed, s->entries_read);
        stash_by_band(s, w);
    }
    s->entries_read += w->parsed.entries;
    slice *all = RESERVE(m->in->scope, &s->slices, slice, s->slice_count + w->slice_count + 1);
    if (!all || !pass_failure(m->in->scope, &w->parsed.text.scope)) return false;
    for (int64_t i = 0; i < w->slice_count; i++) {
        const int64_t number = ++s->slice_count;
        all[number] = ((const slice *)w->slices.bytes)[i];
        band *to = &s->bands[all[number].band];
        *(to->last ? &all[to->last].next : &to->first) = number;
        to->last = number;
        to->entries += all[number].count;
    }
    return true;
}

/* Finds the length of each cell of a band. Returns false if it needs sorting or adding up. */
static bool measure_band(const sorter *s, worker_state *w, int64_t index) {
    scope *faults = &w->parsed.text.scope;
    const int gene_bits = s->m->gene_bits;
    const uint32_t gene_mask = (1U << gene_bits) - 1, cell_mask = (1U << s->cell_bits) - 1;
    const uint32_t first_cell = (uint32_t)(index << s->cell_bits) + 1; /* 0 is no cell. */
    uint32_t *last_cell = RESERVE(faults, &w->last_cell, uint32_t, s->m->in->out.genes), row = 0;
    int32_t *lengths = w->rows.lengths.bytes, length = 0;
    memset(lengths, 0, (size_t)w->rows.rows * sizeof *lengths);
    for (int64_t number = s->bands[index].first; number;) {
        const slice next = ((const slice *)s->slices.bytes)[number];
        uint32_t *keys = RESERVE(faults, &w->rows.indices, uint32_t, next.count);
        if (!last_cell || !keys ||
            !read_parcel(s->stash, faults, &next.packed, 0, next.count * 4LL, keys))
            return false;
        for (int32_t i = 0; i < next.count; i++, length++) {
            const uint32_t cell = keys[i] >> gene_bits & cell_mask, gene = keys[i] & gene_mask;
            if (cell < row || last_cell[gene] == first_cell + cell) return false;
            last_cell[gene] = first_cell + cell;
            if (cell == row) continue;
            lengths[row] = length;
            row = cell;
            length = 0;
        }
        number = next.next;
    }
    lengths[row] = length;
    return true;
}

/* Puts a band's entries in the place of parsed ones, with keys that count from its first cell. */
static bool gather_band(const sorter *s, worker_state *w, const band *from) {
    scope *faults = &w->parsed.text.scope;
    uint32_t *low = RESERVE(faults, &w->rows.indices, uint32_t, from->entries);
    uint64_t *keys = RESERVE(faults, &w->parsed.keys, uint64_t, from->entries);
    double *values = RESERVE(faults, &w->parsed.values, double, from->entries);
    if (!low || !keys || !values) return false;
    for (int64_t number = from->first, at = 0; number;) {
        slice *next = (slice *)s->slices.bytes + number;
        const int64_t count = next->count;
        read_parcel(s->stash, faults, &next->packed, 0, count * 4, low + at);
        read_parcel(s->stash, faults, &next->packed, count * 4, count * next->value_size,
                    values + at);
        if (next->value_size == sizeof(float)) widen_values(values + at, count);
        drop_parcel(s->stash, &next->packed);
        at += count;
        number = next->next;
    }
    const uint64_t mask = ((uint64_t)1 << (s->m->gene_bits + s->cell_bits)) - 1;
    const int64_t count = w->parsed.count = from->entries;
    for (int64_t i = 0; i < count; i++) keys[i] = low[i] & mask;
    return is_sound(faults);
}

/* `last_place` of a gene may be stale, so it counts only if it points at that gene in this cell. */
static void add_up_repeats(worker_state *w, const int64_t *ends, uint32_t gene_mask) {
    piece *rows = &w->rows;
    uint32_t *indices = rows->indices.bytes;
    double *values = rows->values.bytes;
    int64_t *last_place = w->last_place.bytes, used = 0;
    for (int64_t row = 0, at = 0; row < rows->rows; row++) {
        const int64_t start = used, end = ends[row];
        for (; at < end; at++) {
            const uint32_t gene = indices[at] & gene_mask;
            const int64_t last = last_place[gene];
            if ((uint64_t)(last - start) < (uint64_t)(used - start) && indices[last] == gene) {
                values[last] += values[at];
                continue;
            }
            last_place[gene] = used;
            indices[used] = gene;
            values[used++] = values[at];
        }
        ((int32_t *)rows->lengths.bytes)[row] = (int32_t)(used - start);
    }
    rows->entries = used;
}

static bool sort_band(const sorter *s, worker_state *w, const band *from) {
    if (!gather_band(s, w, from)) return false;
    const int64_t *ends = sort_by_part(w, s->m->gene_bits, w->rows.rows);
    if (!ends || !RESERVE(&w->parsed.text.scope, &w->last_place, int64_t, s->m->in->out.genes))
        return false;
    add_up_repeats(w, ends, (1U << s->m->gene_bits) - 1);
    return true;
}

static void pack_band(void *job, int worker, int64_t item) {
    const sorter *s = job;
    worker_state *w = &s->workers[worker];
    scope *faults = &w->parsed.text.scope;
    w->rows.rows = LESSER((int64_t)1 << s->cell_bits, s->m->in->out.cells - (item << s->cell_bits));
    w->rows.entries = 0;
    if (!RESERVE(faults, &w->rows.lengths, int32_t, w->rows.rows)) return;
    const bool is_in_order = measure_band(s, w, item);
    w->next_slice = is_in_order ? s->bands[item].first : 0;
    if (is_in_order || sort_band(s, w, &s->bands[item])) pack_piece(s->spool, faults, &w->rows);
}

static bool add_band(void *job, int worker) {
    sorter *s = job;
    const worker_state *w = &s->workers[worker];
    bool added =
        pass_failure(s->m->in->scope, &w->parsed.text.scope) && add_piece(s->spool, &w->rows);
    for (int64_t number = w->next_slice; added && number;) {
        const slice *next = (const slice *)s->slices.bytes + number;
        added = add_piece(s->spool, &(piece){.entries = next->count,
                                             .value_size = next->value_size,
                                             .packed = next->packed});
        number = next->next;
    }
    return added;
}

bool read_market_entries(const market *m) {
    input *in = m->in;
    const int64_t wanted = LESSER(m->entries / BAND_ENTRIES + 1, MOST_BANDS),
                  last = in->out.cells - 1;
    sorter s = {m, .spool = open_spool(in, GPUK_CSC),
                .workers = TAKE(in->scope, worker_state, in->workers)};
    while (last >> s.cell_bits >= wanted && s.cell_bits + m->gene_bits < 32) s.cell_bits++;
    s.band_count = (last >> s.cell_bits) + 1;
    s.bands = TAKE(in->scope, band, s.band_count);
    if (!is_sound(in->scope)) return false;
    s.stash = stash_of(s.spool);
    mask_indices(s.spool, (1U << m->gene_bits) - 1);

    run_workers(&(work_plan){&s, in->workers, 0, take_passage, parse_passage, add_passage});
    if (s.entries_read < m->entries)
        record_failure(in->scope,
                       "%s: the file is truncated: it has %" PRId64 " of %" PRId64 " entries",
                       m->file->path, s.entries_read, m->entries);
    if (is_sound(in->scope))
        run_workers(&(work_plan){&s, in->workers, s.band_count, NULL, pack_band, add_band});
    for (int worker = 0; worker < in->workers; worker++)
        close_scope(&s.workers[worker].parsed.text.scope);

    disown(in->scope, s.slices.bytes);
    return_memory();
    return is_sound(in->scope) && finish_spool(s.spool);
}
