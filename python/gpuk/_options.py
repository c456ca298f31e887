"""The keywords of gpuk.network and gpuk.Genes, and the C structs that they fill."""

from __future__ import annotations

import ctypes
import math
import numbers
import re
import reprlib
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

import numpy as np

from . import _header as c
from ._library import choice, function, integer
from ._watch import Progress

Backend = Literal["auto", "cpu", "cuda"]


class SharedOptions(TypedDict, total=False):
    """Those that both Genes and its networks take."""

    cells: Any
    where: Any
    groups: Any
    regulators: Any


class DataOptions(SharedOptions, total=False):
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
    plain: bool
    adjust: bool
    depth: Any
    backend: Backend
    bb_backend: Backend
    threads: int | None
    device: int | None
    memory_limit: int | str | None
    progress: Progress
    quiet: bool


class NetworkOptions(SharedOptions, total=False):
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
    min_weight: float | None
    top_per_gene: int | None
    top: int | None
    stats: bool
    matrix: bool | Literal["weights", "mi", "puc", "rho", "p"]
    key_added: str | None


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
SQUARES = {
    name: getattr(c, f"GPUK_SQUARE_{name.upper()}") for name in ("weights", "mi", "puc", "rho", "p")
}
EDGE_KEYWORDS = ("fdr", "regulators", "min_weight", "top_per_gene", "top", "stats", "key_added")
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
        self.min_weight = ctypes.c_double()  # A filter points to it.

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

    def simple(self) -> dict[str, Any]:
        """For the report: numbers and words as they are, and the rest as a short text."""
        values = {k: v.item() if isinstance(v, np.generic) else v for k, v in self.values.items()}
        return {
            k: v if isinstance(v, (str, int, float)) else reprlib.repr(v)
            for k, v in values.items()
            if v is not None and not callable(v)
        }


def context_of(given: Given) -> c.gpuk_context:
    return c.gpuk_context(
        threads=given.count("threads", 0, 2**31 - 1),
        memory_limit=given.size("memory_limit"),
        backend=given.word("backend"),
        device=given.count("device", 0, 2**31 - 1),
    )


def implies_plain(given: Given) -> bool:
    args = c.gpuk_infer_args(compat=given.switch("compat"), estimator=given.word("estimator"))
    return bool(function("gpuk_implies_plain")(args))


def square_of(given: Given) -> int | None:
    """Which n x n matrix is wanted in place of the edges."""
    if not given.has("matrix"):
        return None
    for name in EDGE_KEYWORDS:
        given.refuse_both("matrix", name)
    return choice("weights" if given["matrix"] is True else given["matrix"], "matrix", SQUARES)


def has_parts(given: Given, per_group: object, split_by: object) -> bool:
    """Whether parts of the cells get a network each."""
    if not isinstance(per_group, (bool, np.bool_)):
        raise TypeError(
            "per_group must be True or False; for a network for each value of a column, give split_by"
        )
    if per_group and split_by is not None:
        raise ValueError("give per_group or split_by, not both")
    several = bool(per_group) or split_by is not None
    if several and given.has("key_added"):
        raise ValueError("key_added stores one network, and per_group and split_by give several")
    return several


def infer_args_of(given: Given, modules: bool) -> c.gpuk_infer_args:
    """All but the arrays about genes and cells."""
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
    args = c.gpuk_infer_args(
        binning=binning,
        method=given.word("method"),
        estimator=given.word("estimator"),
        base=base or 0,
        compat=given.switch("compat"),
        filter=c.gpuk_edge_filter(
            fdr=fdr or 0, top_per_gene=given.count("top_per_gene"), top=given.count("top")
        ),
        stats=given.switch("stats"),
        modules=modules,
    )
    if given.has("min_weight"):
        given.min_weight.value = given.real("min_weight") or 0
        args.filter.min_weight = ctypes.addressof(given.min_weight)
    if (square := square_of(given)) is not None:
        args.squares[square] = args.no_edges = True
    return args
