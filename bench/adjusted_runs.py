"""Times what adjusting costs gpuk-pidc on one core, and what --per-group saves.

usage: adjusted_runs.py TOOL    (needs numpy and h5py)

It prints a line of JSON for each ratio. The first two compare `seconds.compute`, and the last whole
runs on a gzip h5ad, on the back end that the tool chooses.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from tool_runs import CELLS, draw_counts, report_of, write_h5ad

GROUPS = 10


def cost_of_adjusting(tool: str, folder: Path) -> dict[str, float]:
    genes, cells, draw = 2_000, 10_000, np.random.default_rng(1)
    depths = draw.lognormal(0, 0.4, cells)
    counts = draw.poisson(draw.lognormal(-2.2, 1.4, (genes, 1)) * depths).astype("f4")
    groups, matrix = folder / "groups.txt", folder / "matrix.npy"
    groups.write_text("".join(f"type{cell % GROUPS}\n" for cell in range(cells)))
    ratios = {}
    for kind, values in ("counts", counts), ("normalised values", np.log1p(counts / depths)):
        np.save(matrix, values.astype("f4"))
        plain, adjusted = (
            report_of(tool, matrix, "--threads", "1", "--top", "100", *flags)["seconds"]["compute"]
            for flags in ((), ("--adjust", "--groups", str(groups), "--stats"))
        )
        ratios[f"--adjust with {GROUPS} groups, {kind}"] = adjusted / plain
    return ratios


def seconds_of(*words: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([*words, "-q", "--top", "1000"], check=True)
    return time.perf_counter() - start


def gain_of_per_group(tool: str, folder: Path) -> float:
    path = write_h5ad(folder / "cells.h5ad", draw_counts(), "gzip")
    with h5py.File(path, "a") as file:
        file["obs/group"] = np.arange(CELLS) % GROUPS
    chosen: list[str | Path] = [tool, path, "--top-variable", "300"]
    apart = sum(
        seconds_of(*chosen, "--where", f"group={group}", "-o", folder / "edges.tsv")
        for group in range(GROUPS)
    )
    together = seconds_of(*chosen, "--groups", "group", "--per-group", "-o", folder / "{group}.tsv")
    return apart / together


def main(tool: str, folder: Path) -> None:
    for job, ratio in cost_of_adjusting(tool, folder).items():
        print(json.dumps({"job": job, "tool": tool, "times_the_plain_run": round(ratio, 2)}))
    gain = round(gain_of_per_group(tool, folder), 2)
    print(json.dumps({"job": "--per-group", "tool": tool, "times_faster_than_where": gain}))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
