/* Dense joint counts on the CPU: each cell has a bit for each row of a batch, and a column of
 * counts is the sum of its cells' bits. The sum is kept as planes, one for each of its binary
 * digits, so one operation adds to 256 counts (carry-save adders, after Harley and Seal).
 *
 * The bits go to the rows because the mirror leaves those only the later columns, which have the
 * fewest cells. */
#ifndef GPUK_NETWORK_SCORE_CPU_DENSE_H
#define GPUK_NETWORK_SCORE_CPU_DENSE_H

#include "core/simd.h"
#include "network/score/plan.h"

#define GPUK_IMPL_BIT_ROWS 256

/* One cell's rows: row r is bit r % 32 of lane r / 32. Or a word for each of eight columns. */
typedef uint32_t gpuk_impl_bit_block __attribute__((vector_size(32), may_alias));

/* The bits are [rows / 256][cells + 1]; the extra cell has none. */
static inline int64_t gpuk_impl_bit_blocks(const gpuk_impl_table *table, int64_t rows) {
    return gpuk_impl_ceil_div(rows, GPUK_IMPL_BIT_ROWS) * (table->cells + 1);
}

static inline void gpuk_impl_set_bits(const gpuk_impl_table *table, const int32_t *columns,
                                      int32_t rows, gpuk_impl_bit_block *bits) {
    memset(bits, 0, GPUK_IMPL_BYTES(gpuk_impl_bit_block, gpuk_impl_bit_blocks(table, rows)));
    for (int32_t row = 0; row < rows; row++) {
        gpuk_impl_bit_block *of_cell =
            bits + gpuk_impl_bit_blocks(table, row & -GPUK_IMPL_BIT_ROWS);
        const int32_t *cells = table->members[columns[row]];
        for (int32_t i = 0, size = table->size[columns[row]]; i < size; i++)
            of_cell[cells[i]][row / 32 % 8] |= 1U << row % 32;
    }
}

/* Adds a and b to the plane `sum`. Blocks go by pointer, as their ABI depends on the SIMD level. */
GPUK_IMPL_INLINE void gpuk_impl_carry_save(const gpuk_impl_bit_block *a,
                                           const gpuk_impl_bit_block *b, gpuk_impl_bit_block *sum,
                                           gpuk_impl_bit_block *carry) {
    const gpuk_impl_bit_block first = *a, differ = first ^ *b, before = *sum;
    /* Written as a choice between two, for which AVX-512 and NEON have an instruction. */
    *carry = first ^ (differ & (first ^ before));
    *sum = before ^ differ;
}

/* Adds eight cells to the three lowest planes, and gives the carry. */
GPUK_IMPL_INLINE void gpuk_impl_add_eight(const gpuk_impl_bit_block *of_cell, const int32_t *cells,
                                          gpuk_impl_bit_block *low, gpuk_impl_bit_block *carry) {
    gpuk_impl_bit_block twos[2], fours[2];
    gpuk_impl_carry_save(&of_cell[cells[0]], &of_cell[cells[1]], &low[0], &twos[0]);
    gpuk_impl_carry_save(&of_cell[cells[2]], &of_cell[cells[3]], &low[0], &twos[1]);
    gpuk_impl_carry_save(&twos[0], &twos[1], &low[1], &fours[0]);
    gpuk_impl_carry_save(&of_cell[cells[4]], &of_cell[cells[5]], &low[0], &twos[0]);
    gpuk_impl_carry_save(&of_cell[cells[6]], &of_cell[cells[7]], &low[0], &twos[1]);
    gpuk_impl_carry_save(&twos[0], &twos[1], &low[1], &fours[1]);
    gpuk_impl_carry_save(&fours[0], &fours[1], &low[2], carry);
}

/* Eight planes hold the sum of this many cells, in whole steps of 16. */
#define GPUK_IMPL_PART_CELLS 240

/* Members are asked for this far ahead: a part, and the cache lines that its two ends may share. */
#define GPUK_IMPL_AHEAD (GPUK_IMPL_PART_CELLS + 32)

/* Sums the bits of at most that many cells. `blank` is the cell without any. */
GPUK_IMPL_INLINE void gpuk_impl_add_part(const gpuk_impl_bit_block *of_cell, const int32_t *cells,
                                         int32_t count, int32_t blank, gpuk_impl_bit_block *sums) {
    gpuk_impl_bit_block planes[8] = {{0}}, eights[2];
    int32_t last[16];
    const int32_t *rest = cells + (count & -16);
    GPUK_IMPL_EACH_LANE(16, 2) last[lane] = lane < (count & 15) ? rest[lane] : blank;
    for (int32_t done = 0; done < count; done += 16) {
        const int32_t *next = count - done < 16 ? last : cells + done;
        __builtin_prefetch(cells + done + GPUK_IMPL_AHEAD);
        gpuk_impl_add_eight(of_cell, next, planes, &eights[0]);
        gpuk_impl_add_eight(of_cell, next + 8, planes, &eights[1]);
        gpuk_impl_bit_block carry;
        gpuk_impl_carry_save(&eights[0], &eights[1], &planes[3], &carry);
        GPUK_IMPL_UNROLL
        for (int plane = 4; plane < 8; plane++) {
            planes[plane] ^= carry;
            carry &= ~planes[plane];
        }
    }
    GPUK_IMPL_UNROLL
    for (int plane = 0; plane < 8; plane++) sums[plane] = planes[plane];
}

/* Sums the bits of a column's cells in `depth` planes, a multiple of eight. */
GPUK_IMPL_INLINE void gpuk_impl_add_column(const gpuk_impl_table *table,
                                           const gpuk_impl_bit_block *of_cell, int32_t column,
                                           int depth, gpuk_impl_bit_block *total) {
    const gpuk_impl_bit_block none = {0};
    for (int plane = 8; plane < depth; plane++) total[plane] = none;
    for (int32_t done = 0, size = table->size[column]; done == 0 || done < size;
         done += GPUK_IMPL_PART_CELLS) {
        gpuk_impl_bit_block part[8], carry = none;
        gpuk_impl_add_part(of_cell, table->members[column] + done,
                           GPUK_IMPL_MIN(size - done, GPUK_IMPL_PART_CELLS), table->cells,
                           done ? part : total);
        for (int plane = 0; done && plane < depth; plane++)
            gpuk_impl_carry_save(plane < 8 ? &part[plane] : &none, &carry, &total[plane], &carry);
    }
}

/* Turns eight planes of 32 rows and eight columns into one byte of their counts. The rows are
 * `pitch` blocks apart, and the lowest byte comes first. */
GPUK_IMPL_INLINE void gpuk_impl_unpack_planes(const gpuk_impl_bit_block *sums, int shift,
                                              gpuk_impl_bit_block *counts, int64_t pitch) {
    const gpuk_impl_bit_block none = {0};
    gpuk_impl_bit_block planes[8];
    GPUK_IMPL_UNROLL
    for (int plane = 0; plane < 8; plane++) planes[plane] = sums[plane];
    /* Three rounds of swaps transpose each byte's 8 x 8 bits, after which a byte is a count. */
    GPUK_IMPL_UNROLL
    for (int round = 0; round < 3; round++) {
        const int distance = 1 << round;
        const uint32_t mask = round == 0 ? 0x55555555U : round == 1 ? 0x33333333U : 0x0F0F0F0FU;
        GPUK_IMPL_UNROLL
        for (int plane = 0; plane < 8; plane++) {
            if (plane & distance) continue;
            const gpuk_impl_bit_block swapped =
                (planes[plane] >> distance ^ planes[plane + distance]) & mask;
            planes[plane + distance] ^= swapped;
            planes[plane] ^= swapped << distance;
        }
    }
    GPUK_IMPL_UNROLL
    for (int byte = 0; byte < 4; byte++) {
        GPUK_IMPL_UNROLL
        for (int bit = 0; bit < 8; bit++, counts += pitch) {
            const gpuk_impl_bit_block digits = planes[bit] >> 8 * byte & 0xFFU;
            *counts = (shift ? *counts : none) | digits << shift;
        }
    }
}

/* A list is too short for the hardware to see its first lines coming. */
GPUK_IMPL_INLINE void gpuk_impl_ask_for_members(const gpuk_impl_table *table, int32_t column) {
    for (int32_t i = 0; i < GPUK_IMPL_MIN(table->size[column] + 16, GPUK_IMPL_AHEAD); i += 16)
        __builtin_prefetch(table->members[column] + i, 0, 2);
}

/* Counts at most 256 rows with the eight columns from `first` on. It writes rows in whole 32s. */
GPUK_IMPL_INLINE void gpuk_impl_count_eight(const gpuk_impl_table *table,
                                            const gpuk_impl_bit_block *of_cell, int32_t rows,
                                            int32_t first, uint32_t *counts) {
    const int32_t columns = GPUK_IMPL_MIN(8, table->columns - first);
    uint32_t sizes = 1;
    for (int32_t i = 0; i < columns; i++) sizes |= (uint32_t)table->size[first + i];
    const int depth = 32 - __builtin_clz(sizes) / 8 * 8;
    uint32_t turned[8][32][8] __attribute__((aligned(32))); /* [lane][plane][column] */
    for (int32_t i = 0; i < 8; i++) {
        gpuk_impl_bit_block total[32];
        /* Lists may be so short that a dozen go by in one wait for memory. */
        gpuk_impl_ask_for_members(table, GPUK_IMPL_MIN(first + i + 12, table->columns - 1));
        gpuk_impl_add_column(table, of_cell, first + GPUK_IMPL_MIN(i, columns - 1), depth, total);
        for (int plane = 0; plane < depth; plane++) {
            GPUK_IMPL_UNROLL
            for (int lane = 0; lane < 8; lane++) turned[lane][plane][i] = total[plane][lane];
        }
    }
    for (int64_t lane = 0; 32 * lane < rows; lane++) {
        const gpuk_impl_bit_block *planes = (const gpuk_impl_bit_block *)(void *)turned[lane];
        gpuk_impl_bit_block *to =
            (gpuk_impl_bit_block *)(void *)(counts + 32 * lane * table->stride + first);
        gpuk_impl_unpack_planes(planes, 0, to, table->stride / 8);
        for (int shift = 8; shift < depth; shift += 8)
            gpuk_impl_unpack_planes(planes + shift, shift, to, table->stride / 8);
    }
}

/* Counts the rows that have bits with the columns from `first` to `end`, and a few more. */
GPUK_IMPL_INLINE void gpuk_impl_count_dense(const gpuk_impl_table *table,
                                            const gpuk_impl_bit_block *bits, int32_t rows,
                                            int32_t first, int32_t end, uint32_t *counts) {
    for (int32_t row = 0; row < rows; row += GPUK_IMPL_BIT_ROWS)
        for (int32_t column = first; column < end; column += 8)
            gpuk_impl_count_eight(table, bits + gpuk_impl_bit_blocks(table, row),
                                  GPUK_IMPL_MIN(rows - row, GPUK_IMPL_BIT_ROWS), column,
                                  counts + row * table->stride);
}

#endif
