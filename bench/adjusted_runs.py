"""Times what found groups, modules and many groups add to a whole run of gpuk-pidc.

usage: adjusted_runs.py TOOL [FLAG...]    (needs numpy and h5py)

It prints a line of JSON for each ratio of two runs, each the best of three.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from tool_runs import Arrays, write_h5ad

TYPES, PROGRAMMES = 8, 10


def draw_cells(genes: int, cells: int, level: float = -2.2, xp: Any = np) -> Arrays:
    """Counts as CSR, drawn by NumPy or CuPy, around a log mean of `level`.

    A fifth of the genes differ between types, and a third are in a programme.
    """
    draw, to_host, step = xp.random.RandomState(1), getattr(xp, "asnumpy", np.asarray), 5000
    markers = draw.randn(TYPES, genes) * (draw.rand(genes) < 0.2)
    means = level + 1.2 * draw.randn(genes) + markers
    loadings = 0.3 * (draw.randint(3 * PROGRAMMES, size=genes) == xp.arange(PROGRAMMES)[:, None])
    blocks = []
    for _ in range(cells // step):
        own = means[draw.randint(TYPES, size=step)] + draw.randn(step, PROGRAMMES) @ loadings
        counts = draw.poisson(xp.exp(own + 0.4 * draw.randn(step, 1)))
        rows, columns = counts.nonzero()
        arrays = counts[rows, columns].astype("f4"), columns.astype("i4"), (counts > 0).sum(1)
        blocks.append([to_host(array) for array in arrays])
    data, indices, lengths = map(np.concatenate, zip(*blocks, strict=True))
    return {"data": data, "indices": indices, "indptr": np.append(0, lengths.cumsum())}


def seconds_of(folder: Path, *words: str | Path) -> float:
    times = []
    for _ in range(3):
        for table in folder.glob("*.tsv"):  # Replacing a file would time the disk.
            table.unlink()
        start = time.perf_counter()
        subprocess.run([*words, "-q"], check=True, cwd=folder, stderr=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def report(job: str, seconds: float, against: float) -> None:
    figures = {"wall_seconds": round(seconds, 2), "times_as_long": round(seconds / against, 2)}
    print(json.dumps({"job": job, "tool": sys.argv[1]} | figures), flush=True)


def main(folder: Path, *tool: str) -> None:
    path = write_h5ad(folder / "cells.h5ad", draw_cells(2000, 100_000), None, 2000)
    run = [*tool, str(path), "-o", "edges.tsv"]
    default, found = seconds_of(folder, *run), seconds_of(folder, *run, "--groups", "auto")
    report("--groups auto, over the default", found, default)
    modules = ["--modules", "modules.tsv", "--activity", "activity.tsv"]
    report("modules, over the default", seconds_of(folder, *run, *modules), default)
    both = seconds_of(folder, *run, "--groups", "auto", *modules)
    report("modules, over --groups auto", both, found)

    times = []
    for groups in 300, 3000:
        write_h5ad(path, draw_cells(200, 100 * groups), None, 200)
        (folder / "groups").write_text(
            "".join(f"{cell % groups}\n" for cell in range(100 * groups))
        )
        flags = "--groups groups --per-group --threads 1 --backend cpu -o nets/{group}.tsv"
        times.append(seconds_of(folder, *tool, path, *flags.split()))
    report("--per-group, 3,000 groups over 300", times[1], times[0])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), str(Path(sys.argv[1]).resolve()), *sys.argv[2:])
