"""Times gpuk.network on a CSR matrix in memory, beside the bare C calls on the same arrays.

usage: python_network.py [GENESxCELLS]    The default is 20000x100000. It prints lines of JSON.
"""

import ctypes
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import gpuk
import numpy as np
from gpuk import _header as c
from gpuk._library import call, function
from scipy import sparse

TOP, RUNS, CELLS_PER_DRAW = 100_000, 5, 1000


def simulate(genes: int, cells: int) -> Any:
    """Counts of genes that differ in level, about a tenth of them nonzero."""
    draw = np.random.default_rng(1)
    rates = np.exp(-2.9 + 1.4 * draw.standard_normal(genes))
    pool = sparse.csr_array(draw.poisson(rates, (5 * CELLS_PER_DRAW, genes)), dtype=np.float32)
    # Drawing every value would take minutes, so later parts take cells from the pool, and shift
    # each by some genes.
    parts = []
    for shift, first in enumerate(range(0, cells, CELLS_PER_DRAW)):
        part = pool[draw.choice(pool.shape[0], min(CELLS_PER_DRAW, cells - first), replace=False)]
        part.indices = (part.indices + shift % 20) % genes
        parts.append(part)
    return sparse.vstack(parts, format="csr")


def with_bare_calls(matrix: Any) -> tuple[str, float]:
    """The back end, and the heaviest edge's weight."""
    cells, genes = matrix.shape
    binning, handle, result = c.gpuk_binning(), ctypes.c_void_p(), c.gpuk_result()
    args = c.gpuk_genes_args(genes, cells, binning=ctypes.addressof(binning))
    block = c.gpuk_block(matrix.data.ctypes.data, c.GPUK_FLOAT32, c.GPUK_CSC, cells)
    block.offsets, block.wide_offsets = matrix.indptr.ctypes.data, matrix.indptr.itemsize == 8
    block.indices, block.wide_indices = matrix.indices.ctypes.data, matrix.indices.itemsize == 8
    call("gpuk_genes_create", None, args, ctypes.byref(handle))
    call("gpuk_genes_add", handle, block)
    call("gpuk_genes_finish", handle)
    call("gpuk_infer", None, handle, c.gpuk_infer_args(filter=c.gpuk_edge_filter(top=TOP)), result)
    backend = "cuda" if result.report.choice.backend == c.GPUK_CUDA else "cpu"
    weight = c.gpuk_edge.from_address(result.edges).weight
    function("gpuk_result_free")(result)
    function("gpuk_genes_free")(handle)
    return backend, weight


def with_the_package(matrix: Any) -> tuple[str, float]:
    edges = gpuk.network(matrix, top=TOP, quiet=True)
    return edges.attrs["backend"], edges.weight[0]


def main() -> None:
    size = sys.argv[1] if len(sys.argv) > 1 else "20000x100000"
    matrix = simulate(*map(int, size.split("x")))
    times: dict[Callable[[Any], object], list[float]] = {with_bare_calls: [], with_the_package: []}
    wanted = with_bare_calls(matrix)  # This also starts CUDA.
    for _ in range(RUNS):
        for way, seconds in times.items():
            began = time.perf_counter()
            if way(matrix) != wanted:
                sys.exit("the two ways disagree")
            seconds.append(time.perf_counter() - began)
    bare, package = (float(np.median(seconds)) for seconds in times.values())
    job = {"job": f"gpuk.network {size}", "backend": wanted[0]}
    print(json.dumps(job | {"peer": "the C calls", "seconds": bare}))
    print(json.dumps(job | {"seconds": package, "ratio": package / bare, "nonzero": matrix.nnz}))


if __name__ == "__main__":
    main()
