"""The genes or the cells of the input: their names, their annotations, and choosing among them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from ._arrays import array, is_a
from ._column_files import read_column, split_source
from ._library import warn
from ._name_files import read_names

Mask = npt.NDArray[np.bool_]
POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few, for a message."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" * (len(listed) > most))


def _several(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _on_host(values: Any, keyword: str) -> Any:
    if is_a(values, "torch", "Tensor") or is_a(values, "cupy", "ndarray"):
        return array(values, keyword).numpy()
    return values


def _is_written_as(value: object, text: str) -> bool:
    """Whether the text of 'column=text' means this value, as 1 means 1.0 and true means True."""
    if isinstance(value, str):
        return value == text
    if pd.isna(value):
        return text in ("", "NA")
    number = {"true": 1, "false": 0}.get(text.lower(), pd.to_numeric(text, errors="coerce"))
    return bool(value == number) or str(value) == text


def _compiled(expression: str | re.Pattern[str]) -> re.Pattern[str]:
    """Python has no POSIX classes such as [[:digit:]], so they are written out as ranges."""

    def ranges(name: re.Match[str]) -> str:
        if name[1] not in POSIX_CLASSES:
            raise re.error(f"{name[0]} is no POSIX class; there are: {some(POSIX_CLASSES, 12)}")
        return POSIX_CLASSES[name[1]]

    def written_out(brackets: re.Match[str]) -> str:
        if re.fullmatch(r"\[:\w+:\]", brackets[0]):
            raise re.error(f"a POSIX class stands inside brackets, as in [{brackets[0]}]")
        return re.sub(r"\[:(\w+):\]", ranges, brackets[0])

    if isinstance(expression, str):
        escape_or_brackets = r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]\\])*\]"
        return re.compile(re.sub(escape_or_brackets, written_out, expression))
    return re.compile(expression)


class Axis:
    def __init__(self, noun: str, table: pd.DataFrame, is_numbered: bool) -> None:
        self.noun = noun  # "gene" or "cell".
        self.table = table  # The user's annotations, which may gain columns or change their order.
        self.index = table.index  # As it was, in the matrix's order.
        self.names = table.index
        self.is_numbered = is_numbered  # The matrix has no names, so its numbers are ours.

    def _aligned(self, source: pd.Series, keyword: str) -> pd.Series:
        indices = (self.names, self.index)
        if self.is_numbered or any(source.index.equals(index) for index in indices):
            return source
        for index in indices:
            if source.index.is_unique and index.isin(source.index).all():
                return source.reindex(index)
        if not any(isinstance(index, pd.RangeIndex) for index in (source.index, self.names)):
            raise ValueError(f"{keyword}: its index must name each {self.noun} once")
        return source

    def column(self, source: Any, keyword: str) -> pd.Series:
        """A value for each, from a column's name, a file or an array. A Series goes by its names."""
        if isinstance(source, (str, os.PathLike)):
            return self._column_named(os.fspath(source), keyword)
        if isinstance(source, pd.Series):
            source = self._aligned(source, keyword)
        source = _on_host(source, keyword)
        if np.shape(source) != self.names.shape:
            raise ValueError(
                f"{keyword} needs a value for each of the {len(self.names)} {self.noun}s, "
                f"but its shape is {np.shape(source)}"
            )
        return pd.Series(source)

    def _column_named(self, source: str, keyword: str) -> pd.Series:
        if source in self.table.columns:
            return self.column(self.table[source], keyword)
        if file := split_source(source):
            try:
                return read_column(*file, self.names)
            except ValueError as error:
                raise ValueError(f"{keyword}: {file[0]}: {error}") from None
        known = some(self.table.columns, 40) or "none, so give an array or a Series"
        raise ValueError(
            f"{keyword}: there is no file and no column {source!r}; there are: {known}"
        )

    def marked(self, wanted: Any, keyword: str) -> Mask:
        """From names, a file of names, positions or a mask."""
        wanted = _on_host(wanted, keyword)
        if isinstance(wanted, os.PathLike) or (
            isinstance(wanted, str) and wanted not in self.names and os.path.isfile(wanted)
        ):
            texts = self.names.astype(str)
            return self._named(pd.Index(read_names(os.fspath(wanted), set(texts))), texts, keyword)
        if isinstance(wanted, str) and wanted not in self.names:
            raise ValueError(
                f"{keyword} names no {self.noun} and no file; their names are {some(self.names)}"
            )
        listed = pd.Index(
            wanted if hasattr(wanted, "__array__") and np.ndim(wanted) else _several(wanted)
        )
        is_full = listed.inferred_type == "integer" and len(listed) == len(self.names) > 2
        if listed.inferred_type == "boolean" or (is_full and listed.isin((0, 1)).all()):
            return np.array(self.column(wanted, keyword).fillna(False), dtype=bool)
        if listed.inferred_type == "integer" and self.names.inferred_type != "integer":
            return self._named(listed, pd.RangeIndex(len(self.names)), keyword)
        return self._named(listed, self.names, keyword)

    def _named(self, wanted: pd.Index, names: pd.Index, keyword: str) -> Mask:
        mask: Mask = names.isin(wanted)
        if not mask.any():
            raise ValueError(f"{keyword} names no {self.noun}; their names are {some(names)}")
        missing = wanted[~wanted.isin(names)].unique()
        if len(missing):
            warn(f"{keyword}: {len(missing)} name(s) match no {self.noun}: {some(missing)}")
        return mask

    def where(self, conditions: Any, keyword: str) -> Mask:
        """From {column: values} or 'column=value's. Values mean "or", and columns "and"."""
        if not isinstance(conditions, Mapping):
            texts, conditions = _several(conditions), {}
            for text in texts:
                if not isinstance(text, str) or "=" not in text:
                    raise ValueError(f"{keyword} takes {{column: values}} or 'column=value'")
                name, _, value = text.partition("=")
                conditions.setdefault(name, []).append(value)
        mask = np.ones(len(self.names), bool)
        for name, values in conditions.items():
            codes, known = pd.factorize(self.column(name, keyword), use_na_sentinel=False)
            wanted = np.zeros(len(known), bool)
            for value in _several(values):
                found = [_is_written_as(other, str(value)) for other in known]
                if not any(found):
                    raise ValueError(
                        f"{keyword}: {name} has no value {value!r}; there are: {some(known, 40)}"
                    )
                wanted |= found
            mask &= wanted[codes]
        return mask

    def chosen(self, named: Any, conditions: Any, keywords: tuple[str, str]) -> Mask:
        """Those that are both named and meet the conditions. Either may be None."""
        mask = np.ones(len(self.names), bool)
        if named is not None:
            mask &= self.marked(named, keywords[0])
        if conditions is not None:
            mask &= self.where(conditions, keywords[1])
        return mask

    def matching(self, expressions: Any, keyword: str) -> Mask:
        mask = np.zeros(len(self.names), bool)
        for expression in _several(expressions):
            try:
                pattern = _compiled(expression)
            except re.error as error:
                raise ValueError(f"{keyword} {expression!r}: {error}") from None
            found = [bool(pattern.search(str(name))) for name in self.names]
            if not any(found):
                warn(f"{keyword} {expression!r} matches none of {some(self.names)}")
            mask |= found
        return mask

    def columns(self, sources: Any, keyword: str) -> list[pd.Series]:
        """From one source as for `column`, a list of them, or a DataFrame."""
        if isinstance(sources, pd.DataFrame) and sources.shape[1]:
            sources = [column for _, column in sources.items()]
        elif not isinstance(sources, (list, tuple)) or len(sources) in (0, len(self.names)):
            sources = [sources]
        return [self.column(source, keyword) for source in sources]

    def grouped(self, sources: Any, used: Mask) -> tuple[npt.NDArray[np.int32], list[Any]]:
        """Numbers and labels the groups of some columns, crossed. Unused rows get -1."""
        columns = [column[used] for column in self.columns(sources, "groups")]
        numbers = np.zeros(len(columns[0]), np.int64)
        for column in columns:
            codes, known = pd.factorize(column)
            if missing := np.count_nonzero(codes < 0):
                warn(f"groups: {missing} {self.noun}(s) have no group, and form one")
            numbers = pd.factorize(numbers * (len(known) + 1) + codes + 1)[0]
        firsts = np.unique(numbers, return_index=True)[1]
        if len(firsts) > max(len(numbers) / 3, 20):
            warn(
                f"groups: there are {len(firsts)} for {len(numbers)} cells, and pairs are compared "
                "only within one; cut a measurement into a few levels first"
            )
        values = [
            ["NA" if pd.isna(v) else v for v in column.iloc[firsts].tolist()] for column in columns
        ]
        groups = np.full(len(used), -1, np.int32)
        groups[used] = numbers
        return groups, values[0] if len(values) == 1 else list(zip(*values, strict=True))
