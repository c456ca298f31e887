"""Metrics of predicted classes. Where `y_true` is a vector, `y_pred` may also be a matrix of
scores, whose first highest column is the prediction."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import _header as c
from .._arrays import array
from .._library import choice, integer
from .._together import Results
from ._counts import Counts
from ._task import SCORE_RULE, Task, require_valid, warn_undefined

_RATES = {"precision": "precision", "recall": "recall", "f-score": "f1"}


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
    ignore_index: int | None = None,
) -> npt.NDArray[Any]:
    """Counts with a row for each true class and a column for each predicted one."""
    axes = {"true": 1, "pred": 0, "all": -1}
    axis = None if normalize is None else choice(normalize, "normalize", axes)
    matrix = Counts(y_true, y_pred, sample_weight, ignore_index, labels, matrix=True).matrix
    if axis is None:
        return np.asarray(matrix)
    totals = matrix.sum(None if axis < 0 else axis, keepdims=True)
    return np.asarray(matrix / np.where(totals, totals, 1))


def multilabel_confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    ignore_index: int | None = None,
) -> npt.NDArray[Any]:
    """[[tn, fp], [fn, tp]] for each class against the rest."""
    counts = Counts(y_true, y_pred, sample_weight, ignore_index, labels)
    cells = np.stack([counts.of_class[cell] for cell in ("tn", "fp", "fn", "tp")], axis=1)
    return np.asarray(counts.as_counts(cells.reshape(-1, 2, 2)))


def share_or_total(metrics: Any, name: str, normalize: bool) -> float:
    return float(metrics[name] * (1 if normalize else metrics["weight"]))


def _right(counts: Any, name: str, normalize: bool, weighted: bool) -> float:
    share = share_or_total(counts, name, normalize)
    return share if normalize or weighted else float(np.rint(share))


def accuracy_score(
    y_true: Any,
    y_pred: Any,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    ignore_index: int | None = None,
) -> float:
    """The share of samples whose class, or every label, is right."""
    metrics = Counts(y_true, y_pred, sample_weight, ignore_index).metrics
    return _right(metrics, "accuracy", normalize, sample_weight is not None)


def top_k_accuracy_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    ignore_index: int | None = None,
) -> float:
    """The share of samples whose class is among the k best. The first of equal scores is better."""
    k = integer(k, "k", 1, c.GPUK_MAX_CLASSES)
    task = Task(y_true, array(y_score, "y_score"), sample_weight, ignore_index)
    if task.multilabel:
        raise ValueError("top-k accuracy needs one class for each sample")
    scores = task.said.data
    logits = task.columns == 1 and bool(scores.min() < 0 or scores.max() > 1)

    def metric(samples: c.gpuk_samples) -> Any:
        results = Results(task.site, c.gpuk_classes_metrics)
        args = c.gpuk_classes_args(samples, logits=logits, metrics=results.pointer)
        args.top_k = k if task.multiclass else 1
        task.run("gpuk_classes", args)
        metrics = results.read()[0]
        require_valid(metrics["counts"]["invalid"], SCORE_RULE)
        return metrics

    metrics = task.score(metric, labels)
    if k > 1 and not task.multiclass:  # Both classes are among the best two.
        return 1.0 if normalize else float(metrics["weight"])
    return _right(metrics, "top_k_accuracy", normalize, sample_weight is not None)


def matthews_corrcoef(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, ignore_index: int | None = None
) -> float:
    """Matthews' correlation, for any number of classes."""
    counts = Counts(y_true, y_pred, sample_weight, ignore_index)
    if counts.task.multilabel:
        raise ValueError("Matthews' correlation needs one class for each sample")
    return float(counts.metrics["mcc"])


def _warn_of_zeros(of_class: Any, names: Any, pooled: bool) -> None:
    tp, fp, fn = (of_class[n].sum() if pooled else of_class[n] for n in ("tp", "fp", "fn"))
    divisors = {"precision": tp + fp, "recall": tp + fn, "f-score": tp + fp + fn}
    for name in names:
        if not np.all(divisors[name]):
            warn_undefined(f"{name} divides by zero for a class, and is 0 there: see zero_division")


def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Any = tuple(_RATES),
    sample_weight: Any = None,
    zero_division: str | float = "warn",
    ignore_index: int | None = None,
) -> tuple[Any, Any, Any, Any]:
    """Precision, recall, F1 and the true samples of each class; or averages, and None."""
    if average is not None:
        choice(average, "average", dict.fromkeys(("binary", "micro", "macro", "weighted"), 0))
    undefined = 0.0 if zero_division == "warn" else zero_division
    if isinstance(undefined, str) or not (undefined in (0, 1) or math.isnan(undefined)):
        raise ValueError(f"zero_division is {zero_division!r}, but must be 'warn', 0, 1 or NaN")
    binary = average == "binary"
    chosen = [pos_label] if binary else labels
    counts = Counts(y_true, y_pred, sample_weight, ignore_index, chosen, zero_division=undefined)
    if binary and (counts.task.multilabel or len(counts.occurring) > 2):
        raise ValueError(
            "average='binary' needs two classes: choose micro, macro, weighted or None"
        )
    if binary and len({pos_label, *counts.occurring}) > 2:
        raise ValueError(f"pos_label is {pos_label!r}, but the labels are {counts.occurring}")
    of_class = counts.of_class
    if zero_division == "warn":
        _warn_of_zeros(of_class, warn_for, pooled=average == "micro")
    if average is None:
        precision, recall, f1 = (of_class["rates"][rate].copy() for rate in _RATES.values())
        return precision, recall, f1, counts.as_counts(of_class["tp"] + of_class["fn"])
    precision, recall, f1 = counts.metrics["micro" if binary else average].tolist()
    return precision, recall, f1, None


class _Rate:
    """One of precision_recall_fscore_support's rates, by default for the class `pos_label`."""

    def __init__(self, rate: str, name: str) -> None:
        self._rate, self.__name__ = rate, name

    def __call__(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        labels: Any = None,
        pos_label: Any = 1,
        average: str | None = "binary",
        sample_weight: Any = None,
        zero_division: str | float = "warn",
        ignore_index: int | None = None,
    ) -> Any:
        rates = precision_recall_fscore_support(
            y_true,
            y_pred,
            labels=labels,
            pos_label=pos_label,
            average=average,
            warn_for=[self._rate],
            sample_weight=sample_weight,
            zero_division=zero_division,
            ignore_index=ignore_index,
        )
        return rates[list(_RATES).index(self._rate)]


precision_score = _Rate("precision", "precision_score")
recall_score = _Rate("recall", "recall_score")
f1_score = _Rate("f-score", "f1_score")
