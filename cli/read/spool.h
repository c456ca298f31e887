/* The sparse rows that parsing gives, kept in compact pieces and handed out as blocks. */
#ifndef CLI_READ_SPOOL_H
#define CLI_READ_SPOOL_H

#include "read/format.h"
#include "read/stash.h"

typedef struct spool spool;

/* Some rows, as a worker gathers them. Their entries may instead follow in pieces of no rows. */
typedef struct piece {
    buffer lengths, indices, values; /* int32_t, int32_t and double. */
    int64_t rows, entries;
    int64_t value_size; /* pack_piece sets these two. */
    parcel packed;
} piece;

spool *open_spool(input *in, gpuk_layout layout);
/* Where its pieces wait. A parcel of it that holds indices and then values is a packed piece. */
stash *stash_of(spool *of);
/* The blocks will have only these bits of each index. */
void mask_indices(spool *of, uint32_t mask);
/* Any thread may pack a piece, which spoils its values. Add the pieces in order. */
bool pack_piece(spool *to, scope *s, piece *rows);
bool add_piece(spool *to, const piece *rows);
/* Makes it the source of the input's blocks, once the shape is set. */
bool finish_spool(spool *done);

#endif
