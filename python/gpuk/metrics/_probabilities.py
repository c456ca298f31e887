"""Metrics of predicted probabilities: a vector for the positive class, or a column for each."""

from __future__ import annotations

from typing import Any

from .. import _header as c
from .._arrays import array
from .._library import integer, warn
from .._together import Results
from ._classes import share_or_total
from ._labels import in_order, listed
from ._task import Task, require_valid

_RULE = "probabilities must be in [0, 1], labels their classes, and weights finite and not negative"


def _metrics(task: Task, labels: Any, pos_label: Any = None, bins: int = 0) -> Any:
    def metric(samples: c.gpuk_samples) -> Any:
        results = Results(task.site, c.gpuk_probabilities_metrics)
        args = c.gpuk_probabilities_args(samples, bins, metrics=results.pointer)
        task.run("gpuk_probabilities", args)
        metrics = results.read()[0]
        require_valid(metrics["counts"]["invalid"], _RULE)
        return metrics

    if labels is not None and listed(labels) != (ordered := in_order(set(listed(labels)))):
        warn(f"the columns are taken in the sorted order of the labels, {ordered}")
        labels = ordered
    return task.score(metric, labels, pos_label)


def _require_positive(task: Task, pos_label: Any) -> None:
    if task.columns == 1 and pos_label is None and not task.truth.numeric:
        raise ValueError("the labels are text, so say which is positive, by pos_label")


def _task(y_true: Any, y_proba: Any, sample_weight: Any, ignore_index: int | None) -> Task:
    """scikit-learn reads a matrix of labels as one class in each row."""
    scores = array(y_proba, "y_proba")
    task = Task(y_true, scores, sample_weight, ignore_index)
    if not task.multilabel:
        return task
    marks = task.truth.values.packed("float32").data
    if not ((marks == 0) | (marks == 1)).all() or not (marks.sum(1) == 1).all():
        raise ValueError("a matrix y_true must have a single 1 in each row; flatten several labels")
    return Task(marks.argmax(1), scores, sample_weight, None)


def log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    y_pred: Any = None,
    ignore_index: int | None = None,
) -> float:
    """The mean of -log p of the true class. `y_pred` is the older name of `y_proba`."""
    if (y_proba is None) == (y_pred is None):
        raise TypeError("log_loss needs either y_proba or y_pred")
    task = _task(y_true, y_pred if y_proba is None else y_proba, sample_weight, ignore_index)
    return share_or_total(_metrics(task, labels), "log_loss", normalize)


def brier_score_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: bool | str = "auto",
    ignore_index: int | None = None,
) -> float:
    """The mean squared error, summed over the classes; by default halved if there are two."""
    if scale_by_half not in ("auto", True, False):
        raise ValueError(f"scale_by_half is {scale_by_half!r}, but must be 'auto', True or False")
    task = _task(y_true, y_proba, sample_weight, ignore_index)
    _require_positive(task, pos_label)
    score = float(_metrics(task, labels, pos_label)["brier"])
    if scale_by_half == "auto":
        return score
    return score * (2 if task.columns <= 2 else 1) / (2 if scale_by_half else 1)


def calibration_error(
    y_true: Any,
    y_proba: Any,
    *,
    n_bins: int = 15,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    ignore_index: int | None = None,
) -> float:
    """Over equal bins of confidence, the sum of each one's share times |accuracy - confidence|."""
    bins = integer(n_bins, "n_bins", 1, c.GPUK_MAX_CALIBRATION_BINS)
    task = _task(y_true, y_proba, sample_weight, ignore_index)
    _require_positive(task, pos_label)
    return float(_metrics(task, labels, pos_label, bins)["calibration_error"])
