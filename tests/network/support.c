#include "support.h"

static double simulate_value(int kind, double activity, uint64_t *seed) {
    const double level = activity + random_normal(seed);
    switch (kind) {
    case 0: return exp(level);
    case 1: return floor(exp(level));
    case 2: return level > 1.5 ? log1p(floor(level) / (0.5 + random_uniform(seed))) : 0;
    case 3: return fabs(level) > 2 ? level : -0.0;
    case 4: return -round(4 * level) / 4;
    case 5: return level > -1 ? level + 3 : 0;
    default: return 2.5;
    }
}

gpuk_matrix simulate(int genes, int cells, uint64_t seed) {
    double *values = NEW(double, (int64_t)genes *cells), *activity = NEW(double, cells);
    for (int cell = 0; cell < cells; cell++) activity[cell] = random_normal(&seed);
    for (int64_t gene = 0; gene < genes; gene++) {
        const int kind = gene % 23 == 6 ? 6 : (int)(gene % 6);
        const double loading = random_normal(&seed);
        for (int64_t cell = 0, at = gene * cells; cell < cells; cell++, at++)
            values[at] = gene % 23 == 8
                             ? values[at - cells]
                             : (float)simulate_value(kind, loading * activity[cell], &seed);
    }
    return (gpuk_matrix){.f64 = values, .genes = genes, .cells = cells};
}

gpuk_matrix convert(gpuk_backend backend, gpuk_matrix dense, gpuk_layout layout, bool as_float) {
    const bool by_cell = layout == GPUK_CELL_MAJOR || layout == GPUK_CSC,
               sparse = layout >= GPUK_CSR;
    const int64_t rows = by_cell ? dense.cells : dense.genes,
                  width = by_cell ? dense.genes : dense.cells;
    const int64_t padding = 3, room = rows * (width + padding) + padding; /* Left as NaN. */
    double *values = NEW(double, room);
    int32_t *indices = NEW(int32_t, room);
    int64_t *offsets = NEW(int64_t, rows + 1), at = sparse ? padding : 0;
    for (int64_t row = 0; row < rows; row++, at += sparse ? 0 : padding) {
        offsets[row] = at;
        for (int64_t i = 0; i < width; i++) {
            const int64_t column =
                sparse && row % 2 ? width - 1 - i : i; /* Indices may be in any order. */
            const double value = dense.f64[by_cell ? column * rows + row : row * width + column];
            if (sparse && value == 0 && i % 16 != 0) continue; /* And some zeros are stored. */
            indices[at] = (int32_t)column;
            values[at++] = value;
        }
    }
    offsets[rows] = at;
    float *floats = NEW(float, room);
    for (int64_t i = 0; i < room; i++) floats[i] = (float)values[i];
    return (gpuk_matrix){.f32 = as_float ? COPY_TO(backend, floats, room) : NULL,
                         .f64 = as_float ? NULL : COPY_TO(backend, values, room),
                         .genes = dense.genes,
                         .cells = dense.cells,
                         .layout = layout,
                         .stride = sparse ? 0 : width + padding,
                         .offsets = sparse ? COPY_TO(backend, offsets, rows + 1) : NULL,
                         .indices = sparse ? COPY_TO(backend, indices, room) : NULL};
}

binning discretize(gpuk_backend backend, gpuk_matrix matrix, gpuk_discretizer discretizer,
                   int bins) {
    const int64_t genes = matrix.genes, count = genes * matrix.cells,
                  capacity = count + genes * (bins + 12);
    const gpuk_discretize_args args = {.matrix = matrix,
                                       .discretizer = discretizer,
                                       .bins = bins,
                                       .ids = NEW_ON(backend, uint16_t, count),
                                       .bin_counts = NEW_ON(backend, int32_t, genes),
                                       .gene_flags = NEW_ON(backend, uint8_t, genes),
                                       .bin_edges = NEW_ON(backend, double, capacity),
                                       .bin_edges_capacity = capacity};
    EXPECT_OK(ON(backend, gpuk_discretize)(NULL, &args));
    return (binning){{(int)genes, (int)matrix.cells, FETCH(backend, args.ids, count),
                      FETCH(backend, args.bin_counts, genes)},
                     FETCH(backend, args.bin_edges, capacity),
                     FETCH(backend, args.gene_flags, genes)};
}

double *network(gpuk_backend backend, const gpuk_context *context, gpuk_network_args args) {
    const int64_t genes = args.matrix.genes + args.binned.genes;
    args.weights = NEW_ON(backend, double, genes *genes);
    EXPECT_OK(ON(backend, gpuk_network)(context, &args));
    return FETCH(backend, args.weights, genes * genes);
}

gpuk_binned binned_on(gpuk_backend backend, const oracle_bins *bins) {
    return (gpuk_binned){COPY_TO(backend, bins->ids, (int64_t)bins->genes * bins->cells),
                         COPY_TO(backend, bins->bin_counts, bins->genes), bins->genes, bins->cells};
}

bool *kept_genes(const oracle_bins *bins, bool compat) {
    bool *kept = NEW(bool, bins->genes);
    for (int64_t gene = 0; gene < bins->genes; gene++) {
        const uint16_t *ids = bins->ids + gene * bins->cells;
        kept[gene] = compat;
        for (int cell = 1; cell < bins->cells; cell++) kept[gene] |= ids[cell] != ids[0];
    }
    return kept;
}
