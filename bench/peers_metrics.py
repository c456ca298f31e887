"""Times scikit-learn and torchmetrics on the jobs of bench/metrics.c, each if it is installed."""

import functools
import importlib
import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any


def load(name: str) -> Any:
    """The module, or None after saying that it is absent."""
    if importlib.util.find_spec(name.split(".")[0]) is None:
        print(f"skipped {name}: not installed", file=sys.stderr)
        return None
    return importlib.import_module(name)


def report(job: str, backend: str, peer: str | None, work: Callable[[], object], runs: int) -> None:
    """Prints the median of the runs after one that warms up. Without a peer, it is gpuk's."""
    seconds = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds[1:])
    row = {"job": job, "backend": backend, "seconds": median} | ({"peer": peer} if peer else {})
    print(json.dumps(row), flush=True)


def torch_on_gpu() -> Any:
    """PyTorch with a fixed seed, or None after saying that it has no GPU."""
    torch = load("torch")
    if not torch.cuda.is_available():
        print("skipped torchmetrics: no GPU", file=sys.stderr)
        return None
    torch.manual_seed(1)
    return torch


def time_scikit_learn() -> None:
    metrics = load("sklearn.metrics")
    if metrics is None:
        return
    random = load("numpy").random.default_rng(1)
    scores = random.random(1 << 26, dtype="float32")
    labels = (random.random(1 << 26, dtype="float32") < scores).astype("float32")
    calls = (metrics.mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    report(
        "regression 2^26, one thread",
        "cpu",
        "scikit-learn",
        lambda: [call(labels, scores) for call in calls],
        3,
    )


def time_torchmetrics() -> None:
    metrics = load("torchmetrics.functional")
    torch = metrics and torch_on_gpu()
    if not torch:
        return
    scores = torch.rand(1 << 28, device="cuda")
    labels = (torch.rand_like(scores) < scores).float()
    classes = labels.int()
    binary = metrics.classification

    def timed(job: str, work: Callable[[], object]) -> None:
        report(job, "cuda", "torchmetrics", lambda: (work(), torch.cuda.synchronize()), 7)

    calls = (metrics.mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    timed("regression 2^28", lambda: [call(scores, labels) for call in calls])
    timed(
        "confusion 2^28",
        lambda: binary.binary_stat_scores(scores, classes, validate_args=False),
    )
    timed(
        "ranking 2^26",
        lambda: binary.binary_auroc(scores[: 1 << 26], classes[: 1 << 26], validate_args=False),
    )
    time_python_auc(torch, binary, scores[: 1 << 26], classes[: 1 << 26].long())


def time_python_auc(torch: Any, binary: Any, scores: Any, labels: Any) -> None:
    """Both as a user calls them, up to a float on the host."""
    package = load("gpuk.metrics")
    if package is None:
        return
    ours = functools.partial(package.roc_auc_score, labels, scores)
    theirs = functools.partial(binary.binary_auroc, scores, labels, validate_args=False)
    torch.testing.assert_close(ours(), theirs().item(), rtol=1e-4, atol=0)
    report("roc_auc_score 2^26, from Python", "cuda", None, ours, 7)
    report("roc_auc_score 2^26, from Python", "cuda", "torchmetrics", lambda: theirs().item(), 7)


if __name__ == "__main__":
    time_scikit_learn()
    time_torchmetrics()
