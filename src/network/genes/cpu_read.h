/* Reading a slice on the CPU: its nonzero entries come a batch at a time, whatever its type. */
#ifndef GPUK_NETWORK_GENES_CPU_READ_H
#define GPUK_NETWORK_GENES_CPU_READ_H

#include "network/genes/block.h"

#define GPUK_IMPL_BATCH 512 /* Entries; they stay in the first-level cache. */
#define GPUK_IMPL_MEMO 64

/* Goes through some rows of a slice. Entries with a bad index are noted and left out. */
typedef struct gpuk_impl_reader {
    const gpuk_impl_slice *slice;
    int64_t row, end_row, done; /* `done` of the row's stored values have been read. */
    uint64_t fault;

    int32_t count; /* The batch, which is all of `row`. */
    bool plain;    /* Its values are known to be finite, and to fit floats. */
    int32_t columns[GPUK_IMPL_BATCH];
    double values[GPUK_IMPL_BATCH];

    /* A cell has few distinct values, so what costs an exponential is remembered. */
    struct gpuk_impl_memo {
        double value, count;
        int64_t cell;
    } memo[GPUK_IMPL_MEMO];
} gpuk_impl_reader;

/* Takes part `part` of `parts` that store about as many values each. */
static inline void gpuk_impl_begin_reading(gpuk_impl_reader *reader, const gpuk_impl_slice *slice,
                                           int64_t part, int64_t parts) {
    const int64_t each = gpuk_impl_stored(slice, 0, slice->rows) / parts + 1;
    reader->slice = slice;
    reader->row = part ? gpuk_impl_row_after(slice, 0, slice->rows, part * each) : 0;
    reader->end_row = gpuk_impl_row_after(slice, 0, slice->rows, (part + 1) * each);
    reader->done = 0;
    reader->fault = GPUK_IMPL_NO_FAULT;
    memset(reader->memo, 0, sizeof reader->memo);
}

static inline void gpuk_impl_note_fault(gpuk_impl_reader *reader, gpuk_impl_fault kind,
                                        int64_t column) {
    const uint64_t fault = gpuk_impl_fault_at(reader->slice, kind, reader->row, column);
    reader->fault = GPUK_IMPL_MIN(reader->fault, fault);
}

/* Lowers `least` to the reader's fault. Any thread may. */
static inline void gpuk_impl_pool_fault(const gpuk_impl_reader *reader, uint64_t *least) {
    uint64_t known = __atomic_load_n(least, __ATOMIC_RELAXED);
    while (reader->fault < known &&
           !__atomic_compare_exchange_n(least, &known, reader->fault, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
        continue;
}

GPUK_IMPL_INLINE void gpuk_impl_convert(const void *from, gpuk_type type, int64_t first,
                                        int32_t count, double *to) {
    for (int32_t i = 0; i < count; i++) to[i] = gpuk_impl_typed_value(from, type, first + i);
}

/* 64 bytes of 0 or 1, as bits. A product gathers eight of them in its top byte. */
static inline uint64_t gpuk_impl_pack_flags(const uint8_t *flags) {
    uint64_t bits = 0;
    GPUK_IMPL_UNROLL
    for (int first = 0; first < 64; first += 8) {
        uint64_t eight = 0;
        GPUK_IMPL_UNROLL
        for (int i = 0; i < 8; i++) eight |= (uint64_t)flags[first + i] << 8 * i;
        bits |= eight * 0x0102040810204080ULL >> 56 << first;
    }
    return bits;
}

/* A dense row is mostly zeros, so only the others are converted. */
static inline void gpuk_impl_fill_dense_batch(gpuk_impl_reader *reader, const float *values,
                                              int32_t count) {
    uint8_t flags[GPUK_IMPL_BATCH] = {0};
    uint32_t odd = 0;
    for (int32_t i = 0; i < count; i++) {
        const int32_t size = (int32_t)(gpuk_impl_bits_of_float(values[i]) & 0x7FFFFFFF);
        flags[i] = size > 0;
        odd |= size > 0x7F7FFFFF;
    }
    int32_t kept = 0;
    for (int32_t first = 0, done = (int32_t)reader->done; first < count; first += 64)
        for (uint64_t bits = gpuk_impl_pack_flags(flags + first); bits; bits &= bits - 1) {
            const int32_t i = first + __builtin_ctzll(bits);
            reader->values[kept] = values[i];
            reader->columns[kept++] = done + i;
        }
    reader->plain = !odd;
    reader->count = kept;
}

/* Whether a sparse batch is the usual kind, with nothing to drop or to refuse: good 32-bit indices,
 * and nonzero values that are finite floats or integers under 2^24. The loop vectorises. */
static inline bool gpuk_impl_is_plain(const gpuk_impl_slice *slice, int64_t first, int32_t count) {
    const bool floats = slice->type == GPUK_FLOAT32;
    if (!slice->offsets || slice->wide_indices || !(floats || slice->type == GPUK_INT32))
        return false;
    const uint32_t mask = floats ? 0x7FFFFFFF : 0xFFFFFFFF, most = floats ? 0x7F7FFFFF : 1 << 24;
    const uint32_t *indices = (const uint32_t *)slice->indices + first;
    uint32_t odd = 0;
    for (int32_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, (const char *)slice->values + 4 * (first + i), sizeof word);
        odd |= (uint32_t)((word & mask) - 1 >= most) |
               (uint32_t)(indices[i] >= (uint32_t)slice->columns);
    }
    return !odd;
}

/* Adds `count` stored values from `first` on to an empty batch. */
static inline void gpuk_impl_fill_batch(gpuk_impl_reader *reader, int64_t first, int32_t count) {
    const gpuk_impl_slice slice = *reader->slice;
    double *values = reader->values;
    int32_t *columns = reader->columns, kept = 0;
    /* The usual types get loops of their own, without the switch. */
    if (slice.type == GPUK_FLOAT32)
        gpuk_impl_convert(slice.values, GPUK_FLOAT32, first, count, values);
    else if (slice.type == GPUK_FLOAT64)
        gpuk_impl_convert(slice.values, GPUK_FLOAT64, first, count, values);
    else if (slice.type == GPUK_INT32)
        gpuk_impl_convert(slice.values, GPUK_INT32, first, count, values);
    else
        gpuk_impl_convert(slice.values, slice.type, first, count, values);

    reader->plain = gpuk_impl_is_plain(&slice, first, count);
    if (reader->plain) {
        memcpy(columns, (const int32_t *)slice.indices + first, GPUK_IMPL_BYTES(int32_t, count));
        reader->count = count;
        return;
    }
    bool bad_index = false;
    for (int32_t i = 0, done = (int32_t)reader->done; i < count; i++) {
        const int64_t column = slice.offsets ? gpuk_impl_sparse_index(&slice, first + i) : done + i;
        const bool inside = (uint64_t)column < (uint64_t)slice.columns;
        const double value = values[i];
        values[kept] = value;
        columns[kept] = (int32_t)column;
        kept += inside & (gpuk_impl_bits(value) << 1 != 0);
        bad_index |= !inside;
    }
    if (bad_index) gpuk_impl_note_fault(reader, GPUK_IMPL_BAD_INDEX, 0);
    reader->count = kept;
}

/* Returns false after the last batch. Rows that the intake drops are passed over. */
static inline bool gpuk_impl_next_batch(gpuk_impl_reader *reader) {
    const gpuk_impl_slice *slice = reader->slice;
    const int32_t *places = slice->by_cell ? slice->intake.cell_place : slice->intake.gene_place;
    for (; reader->row < reader->end_row; reader->row++, reader->done = 0) {
        const int64_t left = gpuk_impl_stored(slice, reader->row, reader->row + 1) - reader->done;
        if (left == 0 || gpuk_impl_place_of(places, slice->first_row + reader->row) < 0) continue;
        const int32_t count = (int32_t)GPUK_IMPL_MIN(left, GPUK_IMPL_BATCH);
        const int64_t first = gpuk_impl_row_start(slice, reader->row) + reader->done;
        if (!slice->offsets && slice->type == GPUK_FLOAT32)
            gpuk_impl_fill_dense_batch(reader, (const float *)slice->values + first, count);
        else
            gpuk_impl_fill_batch(reader, first, count);
        reader->done += count;
        return true;
    }
    return false;
}

/* The input's own numbers for the gene and the cell of entry i. */
GPUK_IMPL_INLINE int64_t gpuk_impl_gene_at(const gpuk_impl_reader *reader, int32_t i) {
    return reader->slice->by_cell ? reader->columns[i] : reader->slice->first_row + reader->row;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_cell_at(const gpuk_impl_reader *reader, int32_t i) {
    return reader->slice->by_cell ? reader->slice->first_row + reader->row : reader->columns[i];
}

/* The memo's place for entry i. Returns whether it held that value of that cell already. */
GPUK_IMPL_INLINE bool gpuk_impl_recall(gpuk_impl_reader *reader, int32_t i, double **count) {
    /* NOLINTNEXTLINE(*uninitialized*): the analyzer loses the batch's count. */
    const double value = reader->values[i];
    const int64_t cell = gpuk_impl_cell_at(reader, i);
    const uint64_t hash = (gpuk_impl_bits(value) * 0x9E3779B97F4A7C15ULL) >> 58;
    const bool known = reader->memo[hash].value == value && reader->memo[hash].cell == cell;
    reader->memo[hash].value = value;
    reader->memo[hash].cell = cell;
    *count = &reader->memo[hash].count;
    return known;
}

/* Drops the batch's entries in columns that the intake does not keep, and recovers counts. */
static inline void gpuk_impl_take_in(gpuk_impl_reader *reader) {
    const gpuk_impl_intake *intake = &reader->slice->intake;
    const int32_t *places = reader->slice->by_cell ? intake->gene_place : intake->cell_place;
    if (places) {
        int32_t kept = 0;
        for (int32_t i = 0, count = reader->count; i < count; i++) {
            const int32_t column = reader->columns[i];
            reader->columns[kept] = column;
            reader->values[kept] = reader->values[i];
            kept += places[column] >= 0;
        }
        reader->count = kept;
    }
    reader->plain &= !intake->factors;
    for (int32_t i = 0; intake->factors && i < reader->count; i++) {
        double *count;
        if (!gpuk_impl_recall(reader, i, &count))
            *count = gpuk_impl_recover_count(intake->scale, reader->values[i],
                                             intake->factors[gpuk_impl_cell_at(reader, i)]);
        reader->values[i] = *count;
    }
}

static inline void gpuk_impl_check_values(gpuk_impl_reader *reader) {
    const gpuk_impl_intake intake = reader->slice->intake;
    if (reader->plain && !intake.bin_counts) return;
    for (int32_t i = 0, count = reader->count; i < count; i++)
        if (!gpuk_impl_is_allowed(&intake, gpuk_impl_gene_at(reader, i), reader->values[i]))
            gpuk_impl_note_fault(reader, GPUK_IMPL_BAD_NUMBER, reader->columns[i]);
}

#endif
