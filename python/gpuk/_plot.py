"""Drawing a network."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ._library import integer, warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The tool's colours. Signs differ in dashes too, for readers who do not see the colours.
EDGE_STYLES: dict[str, dict[str, Any]] = {
    "rise together": {"color": "#d9826f", "linestyle": "solid"},
    "one rises, one falls": {"color": "#52708c", "linestyle": "dashed"},
    "_no sign": {"color": "#9aa5b1", "linestyle": "solid"},  # A legend skips labels with _.
}
GENE_STYLES: dict[str, dict[str, Any]] = {
    "_gene": {"color": "#dbe8f5", "marker": "o"},
    "regulator": {"color": "#ffd699", "marker": "s"},
}


def _lay_out(pairs: list[tuple[Hashable, Hashable]], seed: int) -> dict[Hashable, Any]:
    """Each connected part alone, in rows: laid out together, they would push each other away."""
    import networkx as nx

    graph = nx.Graph(pairs)
    parts = sorted(nx.connected_components(graph), key=len, reverse=True)
    sides = [len(part) ** 0.7 for part in parts]
    width = max(sides[0], 1.25 * math.hypot(*sides))
    places: dict[Hashable, Any] = {}
    left = top = row_height = 0.0
    for part, side in zip(parts, sides, strict=True):
        if left + side > width:
            left, top, row_height = 0.0, top - row_height, 0.0
        own = nx.Graph([pair for pair in pairs if pair[0] in part])
        for a, b, spring in own.edges(data=True):  # Weaker in a clique, whose names would overlap.
            spring["weight"] = 1 / min(own.degree[a], own.degree[b]) ** 2
        centre = (left + side / 2, top - side / 2)
        places |= nx.spring_layout(
            own,
            2 / math.sqrt(len(part)),
            iterations=300,
            scale=side / 2 - 0.4,
            center=centre,
            seed=seed,
        )
        left, row_height = left + side, max(row_height, side)
    return places


def plot(
    edges: pd.DataFrame,
    top: int = 100,
    *,
    regulators: Iterable[Hashable] | None = None,
    ax: Axes | None = None,
    seed: int = 0,
) -> Axes:
    """Draws the `top` heaviest edges of gpuk.network, and returns the axes.

    Heavier edges are wider. With stats=True they show their sign. Regulators, by default those
    that gpuk.network was given, are squares. It needs matplotlib and networkx.
    """
    try:
        import networkx  # noqa: F401
        from matplotlib import pyplot
        from matplotlib.collections import LineCollection
    except ImportError as error:
        raise ImportError("gpuk.plot needs: pip install matplotlib networkx") from error

    if not {"gene1", "gene2", "weight"} <= set(getattr(edges, "columns", ())) or edges.empty:
        raise ValueError("edges must be a DataFrame with gene1, gene2, weight and at least one row")
    shown = edges.nlargest(integer(top, "top", 1), "weight")
    given = edges.attrs.get("regulators", ()) if regulators is None else regulators
    marked = {given} if isinstance(given, str) else set(given)
    if regulators is not None and marked and not edges[["gene1", "gene2"]].isin(marked).any().any():
        warn("regulators names no gene of the edges")
    pairs = list(zip(shown["gene1"], shown["gene2"], strict=True))
    places = _lay_out(pairs, seed)
    if ax is None:
        inches = min(4 + 0.6 * math.sqrt(len(places)), 20)
        ax = pyplot.subplots(figsize=(inches, inches), layout="constrained")[1]

    lines = np.array([(places[a], places[b]) for a, b in pairs])
    widths = 0.6 + 2 * shown["weight"].rank(pct=True).to_numpy()
    rho = shown["rho"].to_numpy() if "rho" in shown else np.zeros(len(shown))
    for (label, style), own in zip(EDGE_STYLES.items(), (rho > 0, rho < 0, rho == 0), strict=True):
        if own.any():
            drawn = LineCollection(list(lines[own]), linewidths=widths[own], label=label, **style)
            ax.add_collection(drawn)
    for (label, style), is_marked in zip(GENE_STYLES.items(), (False, True), strict=True):
        if points := [place for gene, place in places.items() if (gene in marked) == is_marked]:
            x, y = np.transpose(points)
            ax.scatter(x, y, s=260, label=label, zorder=3, **style)
    for gene, (x, y) in places.items():
        ax.text(x, y, str(gene), ha="center", va="center", size=8, zorder=4, parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False, markerscale=0.6
        )
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax
