"""A gpuk_result as a DataFrame and a report."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from . import _header as c
from ._library import function, warn

FLAGS = {
    "set_aside": c.GPUK_GENE_SET_ASIDE,
    "uniform_width": c.GPUK_GENE_UNIFORM_WIDTH,
    "no_fit": c.GPUK_GENE_NO_FIT,
    "capped": c.GPUK_GENE_CAPPED,
}
MANY_BINS = 100


def _view(address: int | None, dtype: Any, count: int) -> npt.NDArray[Any]:
    """Of the library's memory, so it must not outlast the result."""
    dtype = np.dtype(dtype)
    if not address:
        return np.empty(0, dtype)
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


def warn_of_many_bins(result: c.gpuk_result) -> None:
    bins = _view(result.bin_counts, np.int32, result.genes).mean()
    if bins > MANY_BINS:
        warn(
            f"the genes average {bins:.0f} bins, so scoring will be slow; "
            "adjust=True or max_bins gives fewer"
        )


def edges_of(result: c.gpuk_result, names: pd.Index, stats: bool, room: int) -> pd.DataFrame:
    """`room` is the host's memory, which must hold the library's edges and their copy."""
    count = result.edge_count
    needed = count * (72 if stats else 40)
    if needed > room:
        raise MemoryError(f"{count} edges need {needed / 1e9:.1f} GB; keep fewer with top")
    columns = {}
    for column, field in (("gene1", "a"), ("gene2", "b")):
        columns[column] = names.array.take(_view(result.edges, c.gpuk_edge, count)[field])
    columns["weight"] = _view(result.edges, c.gpuk_edge, count)["weight"].copy()
    if stats:
        columns["rho"] = _view(result.rho, np.float64, count).copy()
        columns["p"] = _view(result.p, np.float64, count).copy()
    return pd.DataFrame(columns, copy=False)


def report_of(result: c.gpuk_result, names: pd.Index) -> dict[str, Any]:
    """Only what JSON can hold, since pandas compares `attrs` and writes them to Parquet."""
    report, flags = result.report, _view(result.gene_flags, np.uint8, result.genes).copy()
    return {
        "version": function("gpuk_version")().decode(),
        "backend": "cuda" if report.choice.backend == c.GPUK_CUDA else "cpu",
        "backend_reason": report.choice.reason.decode(),
        "genes": result.genes,
        "cells": result.cells,
        "strata": result.strata,
        **{key: names[flags & bit != 0].tolist() for key, bit in FLAGS.items()},
        "clr_pairs": report.clr_pairs,
        "peak_bytes": {"backend": report.peak_bytes},
        "seconds": {name: getattr(report.seconds, name) for name, _ in report.seconds._fields_},
    }
