/* The entries of a Matrix Market file, which come in any order and may repeat.
 *
 * The cells are cut into bands. First the workers parse passages, and stash each passage's entries
 * band by band. Then they sort a band each by cell, add up its repeats, and spool it. */
#include "read/market.h"
#include "read/spool.h"

enum { BAND_ENTRIES = 1 << 16, MOST_BANDS = 1 << 11 };

typedef struct spot {
    int32_t gene, cell;
} spot;

/* A passage's entries in one band: their spots, and then their values. */
typedef struct slice {
    parcel packed;
    int32_t band, count, value_size;
    int64_t next; /* The band's next slice, or 0. */
} slice;

typedef struct band {
    int64_t first, last, entries; /* Slices are numbered from 1. */
} band;

typedef struct worker_state {
    passage text;
    buffer spots, values; /* As they were read. */
    int64_t count, lines_with_entries;
    buffer sorted_spots, starts, slices, last_place;
    int64_t slice_count;
    piece rows;
} worker_state;

typedef struct sorter {
    const market *m;
    stash *stash;
    spool *spool;
    worker_state *workers;
    int band_shift; /* A band has 2 to this power of cells. */
    int64_t band_count, slice_count, entries_read;
    band *bands;
    buffer slices;
} sorter;

static void add_entry(const market *m, worker_state *w, int64_t row, int64_t column, double value) {
    const int64_t feature = m->cells_are_rows ? column : row;
    const spot at = {m->places ? m->places[feature] : (int32_t)feature,
                     (int32_t)(m->cells_are_rows ? row : column)};
    ((spot *)w->spots.bytes)[w->count] = at;
    ((double *)w->values.bytes)[w->count] = value;
    w->count += at.gene >= 0 && value != 0;
}

/* Up to 9 digits and then the character `end`. Returns what follows, or NULL. */
static inline char *scan_whole(char *at, char end, int64_t *number) {
    const char *const start = at;
    uint32_t sum = 0;
    for (; (unsigned char)(*at - '0') < 10; at++) sum = sum * 10 + (uint32_t)(*at - '0');
    *number = sum;
    return *at == end && at > start && at - start < 10 ? at + 1 : NULL;
}

/* Takes lines such as "12 3 1" for as long as they come, several times faster than the others. */
static void read_plain_lines(const market *m, worker_state *w) {
    for (char *at = w->text.next;; w->text.next = at) {
        int64_t row = 0, column = 0, count = 0;
        if (!(at = scan_whole(at, ' ', &row)) || !(at = scan_whole(at, ' ', &column)) || row < 1 ||
            row > m->rows || column < 1 || column > m->columns)
            return;
        char *next = scan_whole(at, '\n', &count);
        double value = (double)count;
        if (!next) {
            const char *end = scan_number(at, '.', &value);
            if (!end || *end != '\n' || fabs(value) > 1e300) return;
            next = at + (end + 1 - at);
        }
        at = next;
        add_entry(m, w, row - 1, column - 1, value);
        w->text.lines++;
        w->lines_with_entries++;
    }
}

/* A dense file's values stay as they are, until their passage's place in the file is known. */
static bool read_any_line(const market *m, worker_state *w, const char *at) {
    double numbers[3] = {1, 1, 1};
    for (int i = m->is_dense ? 2 : 0; i < 3 - m->is_pattern && at; i++) {
        at = scan_number(at + strspn(at, " \t"), '.', &numbers[i]);
        if (at && ((*at && *at != ' ' && *at != '\t') || fabs(numbers[i]) > 1e300 ||
                   (i < 2 && numbers[i] != floor(numbers[i]))))
            at = NULL;
    }
    if (!at || !is_blank(at))
        return REFUSE_LINE(&w->text, "expected %s",
                           m->is_dense     ? "one finite value"
                           : m->is_pattern ? "two whole numbers"
                                           : "two whole numbers and a finite value");
    if (numbers[0] < 1 || numbers[0] > (double)m->rows || numbers[1] < 1 ||
        numbers[1] > (double)m->columns)
        return REFUSE_LINE(&w->text,
                           "the index %.0f %.0f is out of range for %" PRId64 " x %" PRId64,
                           numbers[0], numbers[1], m->rows, m->columns);
    if (m->is_dense)
        ((double *)w->values.bytes)[w->lines_with_entries] = numbers[2];
    else
        add_entry(m, w, (int64_t)numbers[0] - 1, (int64_t)numbers[1] - 1, numbers[2]);
    w->lines_with_entries++;
    return true;
}

/* Turns the counts at `starts[1]` on into where each part starts. */
static void add_up(int64_t *starts, int64_t parts) {
    for (int64_t part = 0; part < parts; part++) starts[part + 1] += starts[part];
}

static int64_t *zeroed_starts(worker_state *w, int64_t parts) {
    int64_t *starts = RESERVE(&w->text.scope, &w->starts, int64_t, parts + 1);
    return starts ? memset(starts, 0, (size_t)(parts + 1) * sizeof *starts) : NULL;
}

static void stash_by_band(const sorter *s, worker_state *w) {
    scope *faults = &w->text.scope;
    const spot *spots = w->spots.bytes;
    int64_t *ends = zeroed_starts(w, s->band_count);
    spot *sorted = RESERVE(faults, &w->sorted_spots, spot, w->count);
    double *values = RESERVE(faults, &w->rows.values, double, w->count);
    slice *slices = RESERVE(faults, &w->slices, slice, s->band_count);
    if (!ends || !sorted || !values || !slices) return;
    for (int64_t i = 0; i < w->count; i++) ends[(spots[i].cell >> s->band_shift) + 1]++;
    add_up(ends, s->band_count);
    for (int64_t i = 0; i < w->count; i++) {
        const int64_t to = ends[spots[i].cell >> s->band_shift]++;
        sorted[to] = spots[i];
        values[to] = ((const double *)w->values.bytes)[i];
    }
    for (int64_t at = 0, start = 0; at < s->band_count; start = ends[at++]) {
        const int64_t count = ends[at] - start, size = narrow_values(values + start, count);
        if (!count) continue;
        slice *made = &slices[w->slice_count++];
        *made = (slice){.band = (int32_t)at, .count = (int32_t)count, .value_size = (int32_t)size};
        const span spans[] = {{sorted + start, count * 8}, {values + start, count * size}};
        stash_spans(s->stash, faults, spans, LENGTH(spans), &made->packed);
    }
}

static bool take_passage(void *job, int worker) {
    sorter *s = job;
    return next_passage(s->m->file, &s->workers[worker].text);
}

static void parse_passage(void *job, int worker, int64_t item) {
    (void)item;
    const sorter *s = job;
    const market *m = s->m;
    worker_state *w = &s->workers[worker];
    const int64_t most = (w->text.end - w->text.next) / 2 + 2; /* No line is shorter than 2. */
    w->count = w->lines_with_entries = w->slice_count = 0;
    RESERVE(&w->text.scope, &w->spots, spot, most);
    RESERVE(&w->text.scope, &w->values, double, most);
    while (is_sound(&w->text.scope)) {
        if (!m->is_dense && !m->is_pattern) read_plain_lines(m, w);
        const char *line = cut_line(&w->text);
        if (!line) break;
        if (*line != '%' && !is_blank(line)) read_any_line(m, w, line);
    }
    if (is_sound(&w->text.scope) && !m->is_dense) stash_by_band(s, w);
}

/* Its values run down one column after another. */
static void place_dense_values(const sorter *s, worker_state *w) {
    int64_t row = s->entries_read % s->m->rows, column = s->entries_read / s->m->rows;
    for (int64_t i = 0; i < w->lines_with_entries; i++) {
        add_entry(s->m, w, row, column, ((const double *)w->values.bytes)[i]);
        if (++row < s->m->rows) continue;
        row = 0;
        column++;
    }
    stash_by_band(s, w);
}

static bool add_passage(void *job, int worker) {
    sorter *s = job;
    const market *m = s->m;
    worker_state *w = &s->workers[worker];
    if (!finish_passage(m->file, &w->text)) return false;
    if (w->lines_with_entries > m->entries - s->entries_read)
        return REFUSE(m->in->scope, "%s: more entries than the %" PRId64 " declared", m->file->path,
                      m->entries);
    if (m->is_dense) place_dense_values(s, w);
    s->entries_read += w->lines_with_entries;
    slice *all = RESERVE(m->in->scope, &s->slices, slice, s->slice_count + w->slice_count + 1);
    if (!all || !pass_failure(m->in->scope, &w->text.scope)) return false;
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

static bool gather_band(const sorter *s, worker_state *w, const band *from) {
    scope *faults = &w->text.scope;
    spot *spots = RESERVE(faults, &w->spots, spot, from->entries);
    double *values = RESERVE(faults, &w->values, double, from->entries);
    w->count = 0;
    for (int64_t number = from->first; number && is_sound(faults);) {
        slice *next = (slice *)s->slices.bytes + number;
        const int64_t count = next->count;
        fetch(s->stash, faults, &next->packed, 0, count * 8, spots + w->count);
        fetch(s->stash, faults, &next->packed, count * 8, count * next->value_size,
              values + w->count);
        if (next->value_size == sizeof(float)) widen_values(values + w->count, count);
        drop(s->stash, &next->packed);
        w->count += count;
        number = next->next;
    }
    return is_sound(faults);
}

/* `last_place` of a gene may be stale, so it counts only if it points at that gene in this cell. */
static void add_up_repeats(worker_state *w, const int64_t *ends) {
    piece *rows = &w->rows;
    int32_t *indices = rows->indices.bytes;
    double *values = rows->values.bytes;
    int64_t *last_place = w->last_place.bytes, used = 0;
    for (int64_t row = 0, at = 0; row < rows->rows; row++) {
        const int64_t start = used;
        for (; at < ends[row]; at++) {
            const int64_t last = last_place[indices[at]];
            if (last >= start && last < used && indices[last] == indices[at]) {
                values[last] += values[at];
                continue;
            }
            last_place[indices[at]] = used;
            indices[used] = indices[at];
            values[used++] = values[at];
        }
        ((int32_t *)rows->lengths.bytes)[row] = (int32_t)(used - start);
    }
    rows->entries = used;
}

static void sort_band(void *job, int worker, int64_t item) {
    const sorter *s = job;
    const reader *shape = &s->m->in->out;
    worker_state *w = &s->workers[worker];
    scope *faults = &w->text.scope;
    const int64_t first = item << s->band_shift;
    const int64_t cells = w->rows.rows = LESSER((int64_t)1 << s->band_shift, shape->cells - first);
    if (!gather_band(s, w, &s->bands[item])) return;
    int64_t *ends = zeroed_starts(w, cells);
    int32_t *indices = RESERVE(faults, &w->rows.indices, int32_t, w->count);
    double *values = RESERVE(faults, &w->rows.values, double, w->count);
    RESERVE(faults, &w->rows.lengths, int32_t, cells);
    RESERVE(faults, &w->last_place, int64_t, shape->genes);
    if (!is_sound(faults)) return;
    const spot *spots = w->spots.bytes;
    for (int64_t i = 0; i < w->count; i++) ends[spots[i].cell - first + 1]++;
    add_up(ends, cells);
    for (int64_t i = 0; i < w->count; i++) {
        const int64_t to = ends[spots[i].cell - first]++;
        indices[to] = spots[i].gene;
        values[to] = ((const double *)w->values.bytes)[i];
    }
    add_up_repeats(w, ends);
    pack_piece(s->spool, faults, &w->rows);
}

static bool add_band(void *job, int worker) {
    sorter *s = job;
    const worker_state *w = &s->workers[worker];
    return pass_failure(s->m->in->scope, &w->text.scope) && add_piece(s->spool, &w->rows);
}

bool read_market_entries(const market *m) {
    input *in = m->in;
    const int64_t wanted = LESSER(m->entries / BAND_ENTRIES + 1, MOST_BANDS);
    sorter s = {m, open_stash(in->scope, in->options.choosing), open_spool(in, GPUK_CSC),
                TAKE(in->scope, worker_state, in->workers), .bands = TAKE(in->scope, band, wanted)};
    if (!is_sound(in->scope)) return false;
    while ((s.band_count = ((in->out.cells - 1) >> s.band_shift) + 1) > wanted) s.band_shift++;

    run_workers(&(work_plan){&s, in->workers, 0, take_passage, parse_passage, add_passage});
    if (s.entries_read < m->entries)
        record_failure(in->scope,
                       "%s: the file is truncated: it has %" PRId64 " of %" PRId64 " entries",
                       m->file->path, s.entries_read, m->entries);
    if (is_sound(in->scope))
        run_workers(&(work_plan){&s, in->workers, s.band_count, NULL, sort_band, add_band});
    for (int worker = 0; worker < in->workers; worker++) close_scope(&s.workers[worker].text.scope);
    disown(in->scope, s.stash);
    disown(in->scope, s.slices.bytes);
    return_memory();
    return is_sound(in->scope) && finish_spool(s.spool);
}
