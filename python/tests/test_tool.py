"""The package's keywords give the bits of the tool's flags."""

import os
import subprocess
from pathlib import Path

import gpuk
import pandas as pd
import pytest
from single_cell import FRAME, OBS, assert_same

TOOL = Path(os.environ.get("GPUK_BUILD", "build"), "gpuk-pidc")
ARRAYS = {"groups": OBS.kind, "depth": OBS["size"]}


@pytest.mark.skipif(not TOOL.exists(), reason="gpuk-pidc is not built")
@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "clr", "estimator": "shrinkage", "discretizer": "uniform_count", "n_bins": 4},
        {"compat": True, "top_variable": 9, "min_cells": 100, "top_per_gene": 2},
        {"method": "mi", "base": 10, "min_weight": 0.01, "max_bins": 3, "exclude": "^G1[01]"},
        {"adjust": True, "groups": "groups", "highly_variable": 10, "fdr": 0.05, "stats": True},
        {"exclude": "^[^[:lower:][:punct:]][[:digit:]]{2}$"},
        {"depth": "depth", "method": "correlation", "top": 20},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_bits_are_the_tools(options, backend, tmp_path, monkeypatch):
    FRAME.T.to_csv(tmp_path / "matrix.csv")
    for name, values in ARRAYS.items():
        values.to_csv(tmp_path / name, header=False)
    options = options | {"backend": backend}
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [TOOL.resolve(), "matrix.csv", "-o", "-", "--pairs-once", *flags]
    text = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout
    monkeypatch.chdir(tmp_path)
    edges = gpuk.network(FRAME, **options)
    lines = [line.split("\t") for line in text.decode().splitlines()]
    rows = [(a, b, *map(float, numbers)) for a, b, *numbers in lines]
    assert_same(edges, pd.DataFrame(rows, columns=edges.columns))
