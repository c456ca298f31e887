"""Times scikit-learn and torchmetrics on the jobs of bench/metrics.c, each if it is installed."""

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


def report(job: str, backend: str, peer: str, work: Callable[[], object], runs: int) -> None:
    """Prints the median of the runs after one that warms up."""
    seconds = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds[1:])
    print(json.dumps({"job": job, "backend": backend, "peer": peer, "seconds": median}), flush=True)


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
    if metrics is None:
        return
    torch = load("torch")
    if not torch.cuda.is_available():
        print("skipped torchmetrics: no GPU", file=sys.stderr)
        return
    torch.manual_seed(1)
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


if __name__ == "__main__":
    time_scikit_learn()
    time_torchmetrics()
