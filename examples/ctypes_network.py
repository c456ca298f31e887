"""Infers a network from a NumPy matrix through the shared library.

usage: ctypes_network.py build/libgpuk.so [auto|cpu|cuda]
"""

import ctypes
import sys
from ctypes import c_bool, c_char, c_double, c_int, c_int64, c_uint64, c_void_p

import numpy as np
import numpy.typing as npt

BACKENDS = ["auto", "cpu", "cuda"]
EDGE = np.dtype([("a", np.int32), ("b", np.int32), ("weight", np.float64)])


def struct(**fields: type) -> type[ctypes.Structure]:
    """A struct of gpuk.h, field for field."""
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


# fmt: off
Status = struct(code=c_int, bytes_needed=c_uint64, row=c_int64, column=c_int64, message=c_char * 480)
Context = struct(
    threads=c_int, simd=c_int, memory_limit=c_uint64, backend=c_int, device=c_int,
    stream=c_void_p, workspace=c_void_p, workspace_bytes=c_uint64,
    allocate=c_void_p, release=c_void_p, progress=c_void_p, user=c_void_p,
)
Matrix = struct(
    f32=c_void_p, f64=c_void_p, genes=c_int64, cells=c_int64,
    layout=c_int, stride=c_int64, offsets=c_void_p, indices=c_void_p,
)
Binned = struct(ids=c_void_p, bin_counts=c_void_p, genes=c_int64, cells=c_int64)
NetworkArgs = struct(
    matrix=Matrix, binned=Binned, method=c_int, discretizer=c_int, bins=c_int,
    estimator=c_int, base=c_double, compat=c_bool, counting=c_int,
    weights=c_void_p, mi=c_void_p, puc=c_void_p, top=c_void_p, top_count=c_int64,
    gene_flags=c_void_p, bin_counts=c_void_p, bin_edges=c_void_p, bin_edges_capacity=c_int64,
    report=c_void_p,
)
# fmt: on


def top_edges(
    gpuk: ctypes.CDLL, expression: npt.ArrayLike, count: int, backend: str
) -> npt.NDArray[np.void]:
    """The heaviest PIDC edges of a genes x cells matrix."""
    values = np.ascontiguousarray(expression, dtype=np.float64)
    top = np.empty(count, dtype=EDGE)
    matrix = Matrix(f64=values.ctypes.data, genes=len(values), cells=values.shape[1])
    args = NetworkArgs(matrix=matrix, top=top.ctypes.data, top_count=count)
    context = Context(backend=BACKENDS.index(backend))
    gpuk.gpuk_network.restype = Status
    status = gpuk.gpuk_network(ctypes.byref(context), ctypes.byref(args))
    if status.code != 0:
        raise RuntimeError(status.message.decode())
    return top


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    noise = np.random.default_rng(1).normal(size=(20, 2000))
    noise[1::2] += noise[::2]  # Each odd gene follows the one before it.
    backend = sys.argv[2] if len(sys.argv) > 2 else "auto"
    top = top_edges(ctypes.CDLL(sys.argv[1]), np.exp(noise), 10, backend)
    for a, b, weight in top:
        print(f"G{a}\tG{b}\t{weight:.4f}")
    if (top["a"] // 2 != top["b"] // 2).any():
        sys.exit("an edge that was not planted is among the top ten")


if __name__ == "__main__":
    main()
