"""The networks of loaded genes: one of some cells, or one for each part of them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from . import _header as c
from ._annotate import annotate
from ._axis import Mask, some
from ._library import warn
from ._load import Load, address, check_naming, group_sources
from ._options import Given, implies_plain, square_of
from ._result import Modules, Result, SharedList
from ._watch import Watch


class Request:
    """What one call asks of the loaded genes. Masks are of the input's axes."""

    def __init__(
        self, given: Given, args: c.gpuk_infer_args, per_group: bool, split_by: Any, data: Any
    ) -> None:
        self.given, self.args, self.data = given, args, data
        self.per_group, self.split_by = per_group, split_by
        self.options = given.simple()
        self.cells: Mask | bool = True
        self.groups: list[pd.Series] = []
        self.regulators: Mask | None = None

    def narrow(self, load: Load) -> None:
        """Reads the keywords that gpuk.network gives to the load itself."""
        given = self.given
        if implies_plain(given) and (other := load.report["unscaled"]):
            raise ValueError(
                f"compat and this estimator take X as it is, and these genes keep {other}; give Genes plain=True"
            )
        self.cells = load.cells.chosen(given["cells"], given["where"], ("cells", "where"))
        self.groups, needs_found = group_sources(
            load.cells, given["groups"], self.cells & load.kept_cells
        )
        if needs_found and load.found is None:
            raise ValueError("groups are found at the load, so give Genes groups='auto'")
        if not given.has("regulators"):
            return
        self.regulators = load.genes.marked(given["regulators"], "regulators")
        dropped = self.regulators & ~load.kept_genes
        if dropped.any() and (self.regulators & load.kept_genes).any():
            warn(
                f"{some(load.genes.names[dropped])} were dropped at the load; to keep regulators, give them to Genes too"
            )


def _finish(
    load: Load, request: Request, result: Result, used: Mask, place: str
) -> pd.DataFrame | Modules:
    square, report = square_of(request.given), result.report()
    frame = result.edges(request.args.stats) if square is None else result.square(square)
    if result.c.emptiness == c.GPUK_ALL_SET_ASIDE:
        warn(f"{place}every gene has one bin, so every weight is 0; try discretizer='binarize'")
    elif result.c.emptiness == c.GPUK_NONE_PASSED:
        warn(
            f"{place}no pair passes a false discovery rate of {report['fdr']:g}, so the network is empty"
        )
    elif result.c.emptiness == c.GPUK_NONE_KEPT:
        warn(f"{place}the other filters keep none of the pairs that pass, so the network is empty")
    seconds = load.loaded.seconds
    report["seconds"].update(choose=seconds.choose, read=seconds.read)
    regulators = (
        []
        if request.regulators is None
        else load.genes.names[request.regulators & load.kept_genes].tolist()
    )
    frame.attrs = report | load.report | {"options": request.options, "regulators": regulators}
    if implies_plain(request.given) and load.loaded.treatment != c.GPUK_ADJUSTED:
        frame.attrs["treatment"] = "as_they_are"  # Whatever the load took the values for.
    if load.found is not None and not place:
        frame.attrs["groups"] = SharedList(load.found.tolist())
    made: pd.DataFrame | Modules = frame
    if request.args.modules:
        if load.loaded.recovery.scale == c.GPUK_SCALE_NEGATIVE and not load.loaded.depths:
            warn("negative values hold no counts, so depth is left in; give counts, or depth")
        groups = None if load.found is None else load.found[used].rename("group")
        made = result.modules(frame, load.cells.index[used], groups)
    if key := request.given["key_added"]:
        annotate(request.data, key, result, made, (load.genes, load.kept_genes), (load.cells, used))
    return made


def _of_parts(
    load: Load, request: Request, watch: Watch, columns: Any, used: Mask
) -> dict[Any, Any]:
    numbers, labels = load.cells.grouped(
        columns, used, "groups" if request.per_group else "split_by"
    )
    if small := [labels[i] for i in np.flatnonzero(np.bincount(numbers[used]) < c.GPUK_LEAST_PART)]:
        if len(small) == len(labels):
            raise ValueError(f"no group has {c.GPUK_LEAST_PART} cells")
        warn(f"skipped {len(small)} group(s) of under {c.GPUK_LEAST_PART} cells: {some(small)}")
    genes, cells = load.genes.names[load.kept_genes], load.cells.names[load.kept_cells]
    made = {}

    def keep(part: int, status: c.gpuk_status, result: c.gpuk_result) -> None:
        if status.cause == c.GPUK_FEW_GENES:
            warn(f"group {labels[part]} is skipped: {status.message.decode()}")
            return
        check_naming(status, genes, cells)
        made[part] = _finish(
            load, request, Result(result, genes), numbers == part, f"group {labels[part]}: "
        )

    kept = numbers[load.kept_cells]
    take = c.gpuk_parts_args_take(
        lambda _, part, status, result: watch.attempt(keep, part, status[0], result[0])
    )
    parts = c.gpuk_parts_args(parts=address(kept), count=len(labels), take=take)
    with load.handle.used() as pointer:
        status = watch.status(
            "gpuk_infer_parts", watch.watching(load.context), pointer, request.args, parts
        )
    check_naming(status, genes, cells)
    return {labels[part]: made[part] for part in sorted(made)}


def networks(load: Load, request: Request, watch: Watch) -> Any:
    """A DataFrame or Modules, or a dict of them."""
    args, used, columns = (
        request.args,
        load.kept_cells & request.cells,
        load.groups + request.groups,
    )
    if not used.any():
        raise ValueError("no cell is left after choosing")
    regulators = None if request.regulators is None else request.regulators[load.kept_genes]
    if regulators is not None and not regulators.any():
        raise ValueError("none of the regulators is among the genes that were chosen")
    args.filter.regulators = address(regulators)
    if request.per_group:
        if not columns:
            raise ValueError("per_group needs groups")
        return _of_parts(load, request, watch, columns, used)
    groups = load.cells.grouped(columns, used)[0][load.kept_cells] if columns else None
    args.groups = address(groups)
    if request.split_by is not None:
        return _of_parts(load, request, watch, request.split_by, used)

    cells, genes, made = used[load.kept_cells], load.genes.names[load.kept_genes], c.gpuk_result()
    args.cells = None if cells.all() else address(cells)
    try:
        with load.handle.used() as pointer:
            status = watch.status("gpuk_infer", watch.watching(load.context), pointer, args, made)
    finally:
        result = Result(made, genes)
    check_naming(status, genes, load.cells.names[load.kept_cells])
    return _finish(load, request, result, used, "")
