"""Labels of any value, as the library's classes: the numbers from 0."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, CupyArray, TorchArray, array

MASKED, UNKNOWN = -1, -2  # The classes of a label that is left out, and of one that has no class.


class Labels:
    """A user's labels, which may be text. One column of them is read as a vector."""

    def __init__(self, value: Any, name: str, ignored: int | None = None) -> None:
        self.name, self.ignored = name, ignored
        self._distinct: tuple[list[Any], Array] | None = None
        if isinstance(value, list | tuple) or hasattr(value, "to_numpy"):
            value = np.asarray(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "OUS":
            places, names = pd.factorize(value.ravel())  # A missing one is at -1.
            self.numeric = False
            self.values = vector_if_column(Array(places.reshape(value.shape) % (len(names) + 1)))
            self._distinct = [*names.tolist(), np.nan], self.values
        else:
            self.numeric = True
            self.values = vector_if_column(array(value, name))

    def _split(self) -> tuple[list[Any], Array]:
        """The distinct labels, and each sample's place among them."""
        if self._distinct is None:
            values = self.values
            library = {CupyArray: "cupy", TorchArray: "torch"}.get(type(values), "numpy")
            with values.selected():
                found, places = sys.modules[library].unique(values.data, return_inverse=True)
            self._distinct = found.tolist(), type(values)(places.reshape(values.shape))
        return self._distinct

    def _is_masked(self, label: Any) -> bool:
        return bool(pd.isna(label) or label == self.ignored)

    def names(self) -> set[Any]:
        found = {label for label in self._split()[0] if not self._is_masked(label)}
        if any(isinstance(label, float) and not label.is_integer() for label in found):
            raise ValueError(f"{self.name} has continuous values, but must hold classes")
        return found

    def largest(self) -> int | None:
        """If the labels are of a type that the library might read as they are."""
        if not self.numeric or not self.values.dtype.startswith(("bool", "int", "uint8")):
            return None
        with self.values.selected():
            return int(self.values.data.max())

    def are_below(self, classes: int) -> bool:
        """Whether all that count are from 0 to `classes` - 1."""
        with self.values.selected():
            values = self.values.packed("float64").data
            outside = (values < 0) | (values >= classes)
            if self.ignored is not None:
                outside &= values != float(self.ignored)
            return not outside.any()

    def encoded(self, classes: dict[Any, int], otherwise: int = UNKNOWN) -> Array:
        labels, places = self._split()
        table = [MASKED if self._is_masked(x) else classes.get(x, otherwise) for x in labels]
        return places.beside(np.array(table, "int32"))[places.data]


def vector_if_column(values: Array) -> Array:
    return values[:, 0] if values.shape[1:] == (1,) else values


def in_order(names: set[Any]) -> list[Any]:
    try:
        return sorted(names)
    except TypeError:
        raise ValueError("the labels mix text and numbers") from None


def listed(labels: Any) -> list[Any]:
    """The argument `labels`."""
    names = list(labels.tolist() if hasattr(labels, "tolist") else labels)
    if not names or len(set(names)) < len(names):
        raise ValueError("labels must name at least one class, and each only once")
    return names


def numbered(names: list[Any]) -> dict[Any, int]:
    return {name: number for number, name in enumerate(names)}
