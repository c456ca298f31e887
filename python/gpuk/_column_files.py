"""A value for each cell or gene, from FILE or FILE:COLUMN as the tool takes them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

import pandas as pd

SEPARATORS = ("\t", ";", ",", "|", " ")
MISSING = ("", "na", "nan", "null")
NAME_TITLES = re.compile(r"^(cell|barcode|bc|spot|gene|symbol)", re.IGNORECASE)


def split_source(source: str) -> tuple[str, str | None] | None:
    """The file and the column's title, or None if there is no such file."""
    if os.path.isfile(source):
        return source, None
    colons = (at for at, letter in enumerate(source) if letter == ":")
    return next(((source[:i], source[i + 1 :]) for i in colons if os.path.isfile(source[:i])), None)


def _readings(path: str, has_header: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """The file cut at each separator that fits all its lines, as text."""
    for separator in SEPARATORS:
        for header in (0,) if has_header else (None, 0):
            try:
                table = pd.read_csv(
                    path,
                    sep=separator,
                    header=header,
                    dtype=str,
                    na_filter=False,
                    skipinitialspace=True,
                )
            except pd.errors.ParserError:  # As for R's header, which has no title for the names.
                continue
            if not isinstance(table.index, pd.RangeIndex):
                table = table.reset_index(allow_duplicates=True)
            yield separator, table.apply(lambda column: column.astype(str).str.strip())
            break


def _counts_rows(column: pd.Series) -> bool:
    numbers = pd.to_numeric(column.iloc[1:], errors="coerce")  # The first may be a title.
    return bool(numbers.iloc[:1].isin((0, 1, 2)).all() and (numbers.diff().iloc[1:] == 1).all())


def _names_rows(column: pd.Series, names: pd.Index) -> bool:
    """Other numbers match numbered cells by chance, but they repeat, count the rows, or cover
    neither all rows nor all cells."""
    found = column[column.isin(names)]
    if found.empty or not found.str.isdigit().all():
        return not found.empty
    is_numbered = names.equals(pd.RangeIndex(len(names)).astype(str))
    covers_rows = not _counts_rows(column) and (not is_numbered or len(found) >= len(column) - 1)
    return bool(found.is_unique and (covers_rows or names.isin(found).all()))


def _holds_names(column: pd.Series) -> bool:
    return bool(column.is_unique and pd.to_numeric(column, errors="coerce").isna().all())


def _refuse_strange_names(table: pd.DataFrame, is_index: bool, names: pd.Index) -> None:
    """Names in the first column, or in one titled as they are, are meant to be matched."""
    for place, (title, column) in enumerate(table.items()):
        is_first = place == is_index and table.shape[1] > 1 + is_index
        if (is_first or NAME_TITLES.search(str(title))) and _holds_names(column):
            raise ValueError(f"its names, such as {column.iloc[-1]}, are not like {names[0]}")


def _by_name(keys: pd.Series, values: pd.Series, names: pd.Index) -> pd.Series:
    pairs = pd.DataFrame({"key": keys, "value": values})[keys.isin(names)].drop_duplicates()
    if (twice := pairs["key"][pairs["key"].duplicated()]).size:
        raise ValueError(f"{twice.iloc[0]} has two values")
    return pairs.set_index("key")["value"].reindex(names, fill_value="")


def _pick(table: pd.DataFrame, title: str | None, names: pd.Index, numbered: bool) -> pd.Series:
    """The column of values, in the order of `names`."""
    columns = dict(table.items())
    key = None
    if len(columns) > 1:
        key = next((name for name in columns if _names_rows(columns[name], names)), None)
        first = table.iloc[:, 0]
        is_index = _counts_rows(first)
        if key is None and not numbered:
            _refuse_strange_names(table, is_index, names)
        if title is None and (is_index or _holds_names(first)):
            del columns[table.columns[0]]
        if title is None:
            columns.pop(key, None)
    if title is None and len(columns) != 1:
        raise ValueError("it has several columns; pick one, as in FILE:COLUMN")
    values = columns.popitem()[1] if title is None else columns[title]
    if key is not None:
        return _by_name(table[key], values, names)
    if len(values) - len(names) not in ((0, 1) if title is None else (0,)):
        raise ValueError(
            f"it has {len(values)} lines for {len(names)} names; "
            "give one value a line, or a name and a value"
        )
    return values.iloc[-len(names) :]


def _cut(path: str, title: str | None, names: pd.Index) -> tuple[str, pd.DataFrame]:
    """A lone value may hold spaces and commas, so a separator must prove itself."""
    readings = list(_readings(path, title is not None))
    if not readings:
        raise ValueError("its lines differ in their number of fields")
    if title is not None:
        for separator, table in readings:
            if title in table.columns:
                return separator, table
        titles = max((table.columns for _, table in readings), key=len)
        raise ValueError(f"there is no column {title!r}; there are: {', '.join(titles[:40])}")
    tables = [(separator, table) for separator, table in readings if table.shape[1] > 1]
    for separator, table in tables:
        if any(_names_rows(column, names) for _, column in table.items()):
            return separator, table
    for separator, table in tables:
        if _counts_rows(table.iloc[:, 0]) or (separator != " " and (table.iloc[:, 1] != "").all()):
            return separator, table
    return readings[0]


def read_column(path: str, title: str | None, names: pd.Index) -> pd.Series:
    """As text, with missing values where the file has none."""
    texts = names.astype(str)
    separator, table = _cut(path, title, texts)
    values = _pick(table, title, texts, isinstance(names, pd.RangeIndex))
    if separator == ";":  # Spreadsheets that write semicolons write decimal commas.
        values = values.str.replace(r"^(\d+),(\d+)$", r"\1.\2", regex=True)
    return values.mask(values.str.lower().isin(MISSING)).set_axis(names)
