"""Compiles five kernel sets with NVRTC, launches a kernel of each from CuPy, and checks a value.

usage: cupy_kernels.py    from the folder that holds gpuk.h, gpuk_kernels.cuh and cuda/
"""

import functools
import math
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np


@functools.cache
def module(name: str) -> Any:
    source = Path(f"cuda/gpuk_{name}.cu").read_text(encoding="utf-8")
    return cp.RawModule(code=source, options=("--std=c++17", f"-I{Path.cwd()}"))


def kernel(kernel_set: str, name: str) -> Any:
    return module(kernel_set).get_function(name)


def struct(*fields: Any) -> Any:
    """A C struct to pass by value. A CuPy array stands for its address, and None for NULL."""
    values = [
        np.uint64(0 if field is None else field.data.ptr)
        if field is None or isinstance(field, cp.ndarray)
        else field
        for field in fields
    ]
    layout = np.dtype([(f"f{i}", np.asarray(v).dtype) for i, v in enumerate(values)], align=True)
    return np.array([tuple(values)], dtype=layout)


def show(what: str, got: Any, want: float) -> None:
    print(f"{what}: {float(got):.9g}")
    if not math.isclose(float(got), want, rel_tol=1e-6):
        raise SystemExit(f"that should be {want}")


def bayesian_blocks() -> None:
    """Eight 1s and one 2, whose candidate edges are 1, 1.5 and 2."""
    counts, lengths = cp.array([8, 9], cp.uint32), cp.array([1, 0.5, 0])
    offsets, values = cp.zeros(1, cp.int64), cp.array([2], cp.int32)
    priors = 4 - cp.log(73.53 * 0.05 * cp.arange(1, 3) ** -0.478)
    best, last, objective = cp.empty(2), cp.empty(2, cp.uint32), cp.empty(1)
    arguments = (counts, lengths, offsets, offsets, values, best, last, objective, priors)
    kernel("bayesian_blocks", "bayesian_blocks_dp_u32_u32")((1,), (32,), arguments)
    show("the last block starts at value", last[1], 1)


def metrics() -> None:
    """Blocks write a gpuk_regression_state of 12 words each, and one block merges them."""
    labels = cp.arange(1_000_000, dtype=cp.float32)
    blocks, null = 64, np.uint64(0)
    parts, result = cp.empty((blocks, 12)), cp.empty(6)
    kernel("metrics", "gpuk_regression_f32_vector")(
        (blocks,), (256,), (labels + 2, labels, null, np.int64(labels.size), parts)
    )
    kernel("metrics", "gpuk_regression_f32_merge")(
        (1,), (256,), (parts, np.int64(blocks), np.bool_(False), null, result)
    )
    show("mean squared error", result[0], 4)


def bce() -> None:
    predictions, labels = cp.full((512, 5), 0.5, cp.float32), cp.ones((512, 5), cp.float32)
    loss, gradient = cp.empty(1, cp.float32), cp.empty_like(predictions)
    inputs = (predictions, labels, *predictions.shape, None, None, False, False)
    args = struct(*inputs, loss, None, gradient, None, None, None, None)
    kernel("bce", "gpuk_bce_f32_block")((1,), (512,), (args,))
    show("BCE loss", loss[0], 5 * math.log(2))


def aggregate() -> None:
    closed, hold_times = cp.ones(4096, cp.int32), cp.full(4096, 7, cp.float32)
    summary = cp.empty(9, cp.int32)
    shape = (closed.size, 1, 1, 1, np.int32(1), np.int32(0))
    args = struct(closed, hold_times, hold_times, closed, *shape, *[None] * 5, summary, None)
    kernel("aggregate", "gpuk_aggregate_f32_block")((1,), (512,), (args,))
    show("trade duration", summary[2], 7)


def survival() -> None:
    """Censored rows at q1 = 0, with every other input at its default."""
    censored, value = cp.zeros(1000), cp.empty(1000)
    rows = (censored.size, *[None] * 5, censored, None, None, 1.0)
    direction = (0.0, 0.0, 0.0, 0.0, None)
    args = struct(*rows, *direction * 3, value, *[None] * 6)
    kernel("survival", "gpuk_survival_jets2_kernel")((8,), (128,), (args,))
    show("survival loss of the last row", value[-1], math.log(2))


if __name__ == "__main__":
    for example in (bayesian_blocks, metrics, bce, aggregate, survival):
        example()
