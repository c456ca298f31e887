/* The names and columns that an HDF5 input has about its genes and cells. */
#ifndef CLI_READ_HDF5_AXES_H
#define CLI_READ_HDF5_AXES_H

#include "read/hdf5/frame.h"

typedef struct frames {
    archive *archive;
    frame of[2];
    frame shared_cells;    /* MuData's columns about the cells of all modalities, */
    const char *cell_map;  /* and where each of those cells is in ours, from 1. */
    const int32_t *places; /* Of Cell Ranger's features among the genes. */
} frames;

/* The input reads its cells' names and its columns from these, when they are asked for. */
void attach_frames(frames *f);
/* By the index or --gene-names. A gene that has no name in that column keeps its own. */
bool name_genes(frames *f);
void warn_of_other_features(frames *f);

#endif
