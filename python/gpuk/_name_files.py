"""The names in a list of genes or cells, from the column that the tool would read."""

from __future__ import annotations

import csv
import gzip
import re
from pathlib import Path

from ._column_files import SEPARATORS
from ._library import warn

Rows = list[list[str]]
REGULATOR_TITLE = re.compile(r"\b(tfs?|source|regulators?|from|factor)\b", re.IGNORECASE)
NAME_TITLE = re.compile(r"gene|symbol|name|\bids?\b|cell|barcode", re.IGNORECASE)
INDEX_TITLES = ("", "Unnamed: 0", "index", "X", "...1")


def _cut(lines: list[str], separator: str) -> Rows:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[field.strip() for field in row] for row in rows]


def _column(rows: Rows, place: int) -> list[str]:
    return [row[place] for row in rows if place < len(row) and row[place]]


def _has_index(titles: list[str], rows: Rows) -> bool:
    """Whether the first of several columns holds row numbers, which name nothing."""
    first = _column(rows, 0)
    if len(rows[0]) < 2 or not all(field.isdigit() for field in first):
        return False
    if titles and (titles[0] in INDEX_TITLES or NAME_TITLE.search(titles[0])):
        return titles[0] in INDEX_TITLES
    return any(first == [str(n + start) for n in range(len(first))] for start in (0, 1))


def read_names(path: str, known: set[str]) -> list[str]:
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        lines = [line for line in file if line.strip()]
    lines = [line for line in lines if not line.startswith("#") or line.strip() in known]
    readings = (_cut(lines, separator) for separator in SEPARATORS)
    rows = max(readings, key=lambda rows: sum(name in known for row in rows for name in row))
    if len(rows) < 2:
        return [name for row in rows for name in row if name]

    titles = [] if known.intersection(rows[0]) else rows[0]
    if titles and len(titles) + 1 == len(rows[1]):  # R gives its row names no title.
        titles = ["", *titles]
    if any(
        not title or NAME_TITLE.search(title) or REGULATOR_TITLE.search(title) for title in titles
    ):
        rows = rows[1:]
    places = range(_has_index(titles, rows), max(map(len, rows)))
    matches = {place: sum(name in known for name in _column(rows, place)) for place in places}
    # A column of symbols has ids for the genes without one, so a few matches are not enough.
    least = max(max(matches.values()) / 10, 1)
    named = [place for place in places if matches[place] >= least] or [places[0]]
    if not titles and len(named) > 1:
        warn(f"{path}: only column {named[0] + 1} is read; for all names, put one on each line")
    titled = (
        place
        for pattern in (REGULATOR_TITLE, NAME_TITLE)
        for place in named
        if place < len(titles) and pattern.search(titles[place].replace("_", " "))
    )
    return _column(rows, next(titled, named[0]))
