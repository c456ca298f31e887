"""The keywords of gpuk.network and gpuk.Genes, and the C structs that they fill."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

import numpy as np

from . import _header as c
from ._library import choice, integer
from ._watch import Progress

Backend = Literal["auto", "cpu", "cuda"]


class CellOptions(TypedDict, total=False):
    cells: Any
    where: Any


class DataOptions(CellOptions, total=False):
    layer: str | None
    raw: bool
    transpose: bool
    gene_names: Any
    genes: Any
    genes_where: Any
    exclude: Any
    min_cells: int | None
    top_variable: int | None
    highly_variable: int | None
    adjust: bool
    depth: Any
    backend: Backend
    bb_backend: Backend
    threads: int | None
    device: int | None
    memory_limit: int | str | None
    progress: Progress
    quiet: bool


class NetworkOptions(CellOptions, total=False):
    groups: Any
    method: Literal["pidc", "puc", "mi", "clr", "correlation"]
    discretizer: Literal[
        "bayesian_blocks", "uniform_width", "uniform_count", "binarize", "zero_as_own_bin"
    ]
    n_bins: int | None
    max_bins: int | None
    estimator: Literal["maximum_likelihood", "dirichlet", "shrinkage"]
    base: float | Literal["e"]
    compat: bool
    fdr: float | None
    regulators: Any
    min_weight: float | None
    top_per_gene: int | None
    top: int | None
    stats: bool
    matrix: bool | Literal["weights", "mi", "puc", "rho", "p"]


class Options(DataOptions, NetworkOptions, total=False):
    pass


def _numbered(words: str) -> dict[str, int]:
    return {word: getattr(c, f"GPUK_{word.upper()}") for word in words.split()}


# The first of each is the default.
WORDS = {
    "backend": _numbered("auto cpu cuda"),
    "bb_backend": _numbered("auto cpu cuda"),
    "method": _numbered("pidc puc mi clr correlation"),
    "discretizer": _numbered(
        "bayesian_blocks uniform_width uniform_count binarize zero_as_own_bin"
    ),
    "estimator": _numbered("maximum_likelihood dirichlet shrinkage"),
}
MATRICES = ("weights", "mi", "puc", "rho", "p")
EDGE_KEYWORDS = ("fdr", "regulators", "min_weight", "top_per_gene", "top", "stats")
LARGEST = 2**62


class Given:
    """The keywords of one call, read with checks. None stands for the default."""

    def __init__(self, options: Mapping[str, Any], known: type) -> None:
        for name in options:
            if name not in known.__annotations__:
                raise TypeError(
                    f"unknown keyword {name!r}; there are: {', '.join(known.__annotations__)}"
                )
        self.values = {k: v for k, v in options.items() if v is not None}

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    def has(self, name: str) -> bool:
        return self.values.get(name, False) is not False

    def refuse_both(self, first: str, second: str) -> None:
        if self.has(first) and self.has(second):
            raise ValueError(f"give {first} or {second}, not both")

    def switch(self, name: str) -> bool:
        value = self.values.get(name, False)
        if not isinstance(value, (bool, np.bool_)):
            raise TypeError(f"{name} must be True or False, not {value!r}")
        return bool(value)

    def count(self, name: str, low: int = 1, high: int = LARGEST) -> int:
        """0 if it was not given."""
        return integer(self[name], name, low, high) if name in self.values else 0

    def real(self, name: str) -> float | None:
        value = self[name]
        if value is not None and not (isinstance(value, numbers.Real) and math.isfinite(value)):
            raise ValueError(f"{name} must be a finite number, not {value!r}")
        return None if value is None else float(value)

    def word(self, name: str) -> int:
        return choice(self[name], name, WORDS[name]) if name in self.values else 0

    def size(self, name: str) -> int:
        """Bytes, which may be written as for the tool."""
        if not isinstance(self[name], str):
            return self.count(name)
        found = re.fullmatch(r"(\d+\.?\d*) ?(?:([KMGT])(I?))?B?", self[name].upper())
        if not found:
            raise ValueError(f"{name} takes bytes, or a size such as '8G' or '2GiB'")
        unit = (1024 if found[3] else 1000) ** " KMGT".index(found[2] or " ")
        return integer(int(float(found[1]) * unit), name, 1, LARGEST)

    def plain(self) -> dict[str, Any]:
        """The numbers and words among them, for the report."""
        values = {k: v.item() if isinstance(v, np.generic) else v for k, v in self.values.items()}
        return {k: v for k, v in values.items() if isinstance(v, (str, int, float))}


def context_of(given: Given) -> c.gpuk_context:
    return c.gpuk_context(
        threads=given.count("threads", 0, 2**31 - 1),
        memory_limit=given.size("memory_limit"),
        backend=given.word("backend"),
        device=given.count("device", 0, 2**31 - 1),
    )


def matrix_of(given: Given) -> str | None:
    """Which n x n matrix is wanted in place of the edges."""
    if not given.has("matrix"):
        return None
    for name in EDGE_KEYWORDS:
        given.refuse_both("matrix", name)
    name = "weights" if given["matrix"] is True else given["matrix"]
    return MATRICES[choice(name, "matrix", {word: i for i, word in enumerate(MATRICES)})]


def infer_args_of(given: Given) -> c.gpuk_infer_args:
    """All but its arrays."""
    base = math.e if isinstance(given["base"], str) and given["base"] == "e" else given.real("base")
    if base is not None and base <= 1:
        raise ValueError("base must be above 1")
    fdr = given.real("fdr")
    if fdr is not None and not 0 < fdr <= 1:
        raise ValueError("fdr takes a rate above 0 and up to 1, such as 0.05")
    binning = c.gpuk_binning(
        discretizer=given.word("discretizer"),
        bins=given.count("n_bins", 1, c.GPUK_MAX_BINS),
        max_bins=given.count("max_bins", 2, c.GPUK_MAX_BINS),
    )
    if binning.max_bins and binning.discretizer != c.GPUK_BAYESIAN_BLOCKS:
        raise ValueError("max_bins is for bayesian_blocks; the other discretizers take n_bins")
    return c.gpuk_infer_args(
        binning=binning,
        method=given.word("method"),
        estimator=given.word("estimator"),
        base=base or 0,
        compat=given.switch("compat"),
        filter=c.gpuk_edge_filter(
            fdr=fdr or 0, top_per_gene=given.count("top_per_gene"), top=given.count("top")
        ),
        no_edges=matrix_of(given) is not None,
        stats=given.switch("stats"),
    )
