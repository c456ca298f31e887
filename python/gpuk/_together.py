"""Several of a user's arrays in one call, and structs as its results."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _header as c
from ._arrays import TYPES, Array, run
from ._library import check
from ._watch import Watch

_LONG = 1 << 22  # Values. The CPU is done with fewer before anyone could press Ctrl-C.


class Site:
    """Where a call runs: on the GPU of any of its arrays that is on one. It keeps them alive."""

    def __init__(self, *arrays: Array | None) -> None:
        given = [each for each in arrays if each is not None]
        self.where = max(given, key=lambda each: (each.device is not None, type(each) is not Array))
        self._kept: list[Array] = []

    def bring(self, values: Array, dtype: str | None = None) -> Array:
        """Packed, and copied here if it is on the host."""
        if values.device is None and self.where.device is not None:
            values = self.where.beside(Array(values.numpy()).packed().data)
        elif values.device != self.where.device:
            raise ValueError(f"the arrays are on two GPUs, {self.where.device} and {values.device}")
        values = values.packed(dtype)
        if type(values) is not type(self.where):  # Each library has its own current stream.
            values.wait()
        self._kept.append(values)
        return values

    def pointer(self, values: Array | None, dtype: str) -> int | None:
        return None if values is None else self.bring(values, dtype).pointer

    def typed(self, values: Array | None) -> c.gpuk_array:
        if values is None:
            return c.gpuk_array()
        return c.gpuk_array(self.bring(values).pointer, TYPES[values.dtype])

    def run(self, stem: str, args: c.Struct, values: int) -> None:
        """Runs a call that reads about this many values."""
        if self.where.device is not None or values < _LONG:
            run(stem, args, self.where)
            return
        with Watch() as watch:
            check(watch.status(f"{stem}_cpu", c.gpuk_context(progress=watch.callback), args))


@functools.cache
def _dtype_of(struct: type[c.Struct]) -> np.dtype[Any]:
    return np.dtype(struct)


class Results:
    """Room for `count` structs where a call runs."""

    def __init__(self, site: Site, struct: type[c.Struct], count: int = 1) -> None:
        self._dtype = _dtype_of(struct)
        self._words = site.where.empty((count, ctypes.sizeof(struct) // 8), "int64")
        self.pointer = self._words.pointer

    def read(self, count: int | None = None) -> npt.NDArray[Any]:
        """The first `count`, or all, as NumPy records. This waits for the GPU."""
        words = self._words if count is None else self._words[:count]
        return words.numpy().reshape(-1).view(self._dtype)
