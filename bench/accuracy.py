"""Measures how well the networks find known edges, and prints the tables of docs/options.md.

usage: accuracy.py TOOL [DATA]    TOOL is gpuk-pidc, and DATA the folder of public data.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata
import gpuk
import numpy as np
import numpy.typing as npt
import pandas as pd
from sklearn.metrics import average_precision_score

Values = npt.NDArray[Any]
SEEDS = range(5)
GENES, REGULATORS, TARGETS, TYPES = 300, 25, 4, 5
TOP = 300
# Target k follows regulator k % REGULATORS. The regulators are the first genes, then the targets.
DRIVEN = np.arange(REGULATORS, REGULATORS * (1 + TARGETS))
DRIVER = DRIVEN % REGULATORS


@dataclass
class Sample:
    counts: Values  # Cells by genes.
    depths: Values
    types: Values

    def normalised(self) -> Values:
        return np.log1p(1e4 * self.counts / self.depths[:, None])

    def network(self, **options: Any) -> pd.DataFrame:
        return gpuk.network(self.counts, **options)

    def adjusted(self, **options: Any) -> pd.DataFrame:
        return self.network(depth=self.depths, groups=self.types, **options)


def simulate(seed: int, cells: int, peaked: bool = False) -> Sample:
    """Each target rises or falls with its regulator or, if `peaked`, is highest in its middle."""
    draw = np.random.default_rng(seed)
    activity = draw.normal(size=(cells, GENES))
    signal = activity[:, DRIVER]
    if peaked:
        signal = (np.sqrt(2 / np.pi) - abs(signal)) / np.sqrt(1 - 2 / np.pi)  # Mean 0, variance 1.
    else:
        signal *= np.where(draw.random(len(DRIVEN)) < 0.25, -1, 1)
    activity[:, DRIVEN] = (signal + activity[:, DRIVEN]) / np.sqrt(2)

    types = draw.integers(TYPES, size=cells)
    profiles = np.tile(draw.lognormal(-0.5, 1.2, GENES), (TYPES, 1))
    markers = draw.permutation(GENES)[: GENES // 3]
    profiles[draw.integers(TYPES, size=len(markers)), markers] *= 6
    sizes = draw.lognormal(0, 0.5, cells)
    counts = draw.poisson(sizes[:, None] * profiles[types] * 2**activity)
    # A real cell's depth comes mostly from the thousands of genes that are not in the network.
    return Sample(counts, counts.sum(axis=1) + draw.poisson(5000 * sizes), types)


def average_precision(weights: pd.DataFrame) -> float:
    planted = np.zeros((GENES, GENES), bool)
    planted[DRIVER, DRIVEN] = True
    pairs = np.triu_indices(GENES, 1)
    return float(average_precision_score(planted[pairs], weights.to_numpy()[pairs]))


def spread(values: Iterable[float], digits: int) -> str:
    found = list(values)
    return f"{np.mean(found):.{digits}f} ({min(found):.{digits}f} to {max(found):.{digits}f})"


def print_table(titles: list[str], rows: Iterable[list[str]]) -> None:
    for row in (titles, ["---"] * len(titles), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def planted_network() -> None:
    ways: dict[str, Callable[[Sample], pd.DataFrame]] = {
        "PIDC, log-normalised": lambda s: gpuk.network(s.normalised(), matrix=True),
        "PIDC, counts": lambda s: s.network(matrix=True),
        "PIDC, adjusted for depth alone": lambda s: s.network(depth=s.depths, matrix=True),
        "PIDC, adjusted": lambda s: s.adjusted(matrix=True),
        "Correlation, adjusted": lambda s: s.adjusted(method="correlation", matrix=True),
    }
    cases = {f"{n:,} cells": [simulate(seed, n) for seed in SEEDS] for n in (500, 2000, 8000)}
    cases["8,000 cells, peaked"] = [simulate(seed, 8000, peaked=True) for seed in SEEDS]
    rows = (
        [name, *(spread((average_precision(way(s)) for s in case), 2) for case in cases.values())]
        for name, way in ways.items()
    )
    print(f"Average precision; chance is {len(DRIVEN) / (GENES * (GENES - 1) / 2):.4f}")
    print_table(["Method", *cases], rows)


def discoveries() -> None:
    """What the pairs that pass a false discovery rate of 0.05 really are."""
    family = np.arange(GENES)
    family[DRIVEN] = DRIVER
    found = []
    for seed in SEEDS:
        edges = simulate(seed, 2000).adjusted(fdr=0.05)
        a, b = np.sort(edges[["gene1", "gene2"]].to_numpy()).T
        related = family[a] == family[b]
        direct = related & (a < REGULATORS)
        found.append([direct.sum(), (related & ~direct).sum(), (~related).sum()])
    titles = ["Planted", "Two targets of one regulator", "Unrelated"]
    print("Pairs that pass --fdr 0.05 in 2,000 cells")
    print_table(titles, [[spread(column, 0) for column in np.transpose(found)]])


def pbmc_null(path: Path) -> None:
    """Draws every count anew from its cell's depth and its type's mean, so no genes interact."""
    data = anndata.read_h5ad(path)
    values, depths = data.raw.X.toarray(), data.obs["n_counts"].to_numpy(float)
    types = data.obs["bulk_labels"].cat.codes.to_numpy()
    counts = np.round(np.expm1(values) * depths[:, None] / 1e4)
    rates = np.zeros(counts.shape)
    for own in (types == kind for kind in np.unique(types)):
        rates[own] = np.outer(depths[own], counts[own].sum(axis=0) / depths[own].sum())
    nulls = [
        Sample(np.random.default_rng(seed).poisson(rates), depths, types).normalised()
        for seed in SEEDS
    ]

    def pairs_of(edges: pd.DataFrame) -> set[frozenset[int]]:
        return set(map(frozenset, zip(edges["gene1"], edges["gene2"], strict=True)))

    ways: dict[str, dict[str, Any]] = {
        "None": {},
        "`--adjust`": {"adjust": True},
        "`--adjust --groups bulk_labels`": {"adjust": True, "groups": types},
    }
    rows = []
    for name, options in ways.items():
        real, *tops = (gpuk.network(x, top=TOP, **options) for x in (values, *nulls))
        passed = [len(gpuk.network(x, fdr=0.05, **options)) for x in (values, *nulls)]
        shared = spread((len(pairs_of(real) & pairs_of(top)) for top in tops), 0)
        heaviest = max(top["weight"].max() for top in tops)
        rows.append([name, shared, f"{heaviest:.4f}", str(passed[0]), spread(passed[1:], 0)])
    titles = ["Flags", f"Top {TOP} edges that the null has too", "The null's top weight"]
    print_table([*titles, "Real pairs that pass `--fdr 0.05`", "Null pairs that do"], rows)


def stem_cells(tool: str, folder: Path) -> None:
    ways = [f"--method {method}" for method in ("pidc", "puc", "mi", "clr", "correlation")]
    ways += ["--depth sum", "--depth sum --method correlation"]
    keys = ("auroc", "average_precision", "early_precision")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [tool, f"{folder}/expression.tsv", "--truth", f"{folder}/truth.csv", "--quiet"]
        for flags in ways:
            subprocess.check_output([*command, "--report", str(report), *flags.split()])
            scores = json.loads(report.read_text())["truth"]
            rows.append([f"`{flags}`", *(f"{scores[key]:.2f}" for key in keys)])
    rows.append(["Chance", *(f"{scores[f'{key}_chance']:.2f}" for key in keys)])
    print_table(["Flags", "AUROC", "Average precision", "Early precision"], rows)


def main(tool: str, data: str = "../shared/data") -> None:
    warnings.filterwarnings("ignore", "the values look like normalised counts")
    planted_network()
    discoveries()
    if not Path(data).is_dir():
        print(f"skipped the real data sets: there is no {data}")
        return
    pbmc_null(Path(data, "h5ad/10x_pbmc68k_reduced.h5ad"))
    stem_cells(tool, Path(data, "hesc"))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
