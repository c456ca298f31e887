"""A small simulated data set, and what the network tests share."""

import numpy as np
import pandas as pd
import pytest

CELLS, GENES = 600, 14
NAMES = [f"G{gene}" for gene in range(GENES)]


def simulate():
    """Counts of cells of three types and many depths, in which G1 follows G0 and G3 opposes G2."""
    draw = np.random.default_rng(1)
    kinds = draw.choice(3, CELLS, p=[0.55, 0.4, 0.05])
    activity = draw.normal(size=(CELLS, GENES))
    activity[:, 1], activity[:, 3] = activity[:, 0], -activity[:, 2]
    level = draw.normal(size=(3, GENES))[kinds] / 2 + draw.normal(size=(CELLS, 1)) / 2
    counts = draw.poisson(np.exp(activity + level)).clip(max=100).astype(np.int32)
    obs = pd.DataFrame(
        {
            "kind": pd.Categorical(np.array(["T", "B", "rare"])[kinds]),
            "batch": draw.integers(1, 3, CELLS),
            "size": draw.uniform(1, 2, CELLS),
        },
        index=[f"cell{cell}" for cell in range(CELLS)],
    )
    counts.flags.writeable = False
    return counts, obs


COUNTS, OBS = simulate()
FRAME = pd.DataFrame(COUNTS, OBS.index, NAMES)
# The least count of some cells is past 3, so a gene that is 1 everywhere keeps them recoverable.
PADDED = np.c_[COUNTS, np.ones(CELLS, np.int32)]
NORMALISED = np.log1p(PADDED / PADDED.sum(axis=1, keepdims=True) * 1e4)


def annotated(values=COUNTS, **parts):
    anndata = pytest.importorskip("anndata")
    var = pd.DataFrame({"even": np.arange(GENES) % 2 == 0}, index=NAMES)
    return anndata.AnnData(values.copy(), obs=OBS.copy(), var=var, **parts)


def assert_same(got, want):
    assert len(want) > 0
    pd.testing.assert_frame_equal(got, want, check_exact=True)


def pairs_of(edges):
    return list(zip(edges.gene1, edges.gene2, strict=True))
