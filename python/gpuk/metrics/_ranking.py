"""Metrics of the order of scores, which may be on any scale."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from .. import _header as c
from .._arrays import array
from .._library import choice
from .._together import Results, Site
from ._labels import vector_if_column
from ._task import SCORE_RULE, Task, require_samples, require_valid, warn_undefined

Floats = npt.NDArray[np.float64]


def _pooled(task: Task, labels: Any) -> Task:
    """All columns as one binary task, for the micro average."""
    site, columns = task.site, np.arange(task.columns)
    if task.multiclass:
        task.score(lambda samples: _count(task, samples), labels)
    with site.where.selected():
        truth, ignored = task.truth.values.data, task.truth.ignored
        if task.multiclass:
            classes = site.bring(task.classes, "float64")
            known = classes.data[:, None]
            truth = (known == classes.beside(columns).data) * 1 - 2 * ~(known >= 0)
            if task.classes is task.truth.values and ignored is not None:
                truth[classes.data == ignored] = -2
            ignored = -2
        weights = task.weights and task.weights[:, None][:, [0] * task.columns].data.reshape(-1)
        return Task(truth.reshape(-1), array(task.said.data.reshape(-1), ""), weights, ignored)


def _count(task: Task, samples: c.gpuk_samples) -> None:
    """Only checks the samples, which is quicker than ranking them."""
    results = Results(task.site, c.gpuk_classes_metrics)
    task.run("gpuk_classes", c.gpuk_classes_args(samples, metrics=results.pointer))
    require_valid(results.read()[0]["counts"]["invalid"], SCORE_RULE)


def _area(task: Task, area: str, average: str | None, labels: Any, pos_label: Any) -> Any:
    if average is not None:
        choice(average, "average", dict.fromkeys(("micro", "macro", "weighted"), 0))
    if average == "micro" and task.columns > 1:
        task, labels = _pooled(task, labels), None

    def metric(samples: c.gpuk_samples) -> Any:
        of_class = Results(task.site, c.gpuk_curve_metrics, task.columns)
        args = c.gpuk_curves_args(samples, of_class.pointer)
        averaged = average is not None and task.columns > 1
        if averaged:
            mean = Results(task.site, c.gpuk_curve_areas)
            setattr(args, str(average), mean.pointer)
        task.run("gpuk_curves", args)
        columns = of_class.read()
        require_valid(columns["counts"]["invalid"].max(), SCORE_RULE)
        if averaged:
            return float(mean.read()[0][area])
        areas = columns["areas"][area]
        return float(areas[0]) if task.columns == 1 else areas.copy()

    return task.score(metric, labels, pos_label)


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    multi_class: str = "raise",
    labels: Any = None,
    ignore_index: int | None = None,
) -> Any:
    """The area under the ROC curve; with several classes or labels, of each against the rest."""
    ovr = choice(multi_class, "multi_class", {"raise": 0, "ovr": 1})
    task = Task(y_true, array(y_score, "y_score"), sample_weight, ignore_index)
    if task.multiclass and not ovr:
        raise ValueError("scores for several classes need multi_class='ovr'")
    area = _area(task, "roc_auc", average, labels, None)
    if np.isnan(area).any():
        warn_undefined("the AUC is NaN without both positives and negatives")
    return area


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
    ignore_index: int | None = None,
) -> Any:
    """The sum, over the distinct scores, of the precision times the gain in recall."""
    task = Task(y_true, array(y_score, "y_score"), sample_weight, ignore_index)
    if task.columns > 1 and pos_label != 1:
        raise ValueError("pos_label is only for a single column of scores")
    return _area(task, "average_precision", average, None, pos_label)


def _binary(y_true: Any, y_score: Any, sample_weight: Any, ignore_index: int | None) -> Task:
    task = Task(y_true, array(y_score, "y_score"), sample_weight, ignore_index)
    if task.columns > 1:
        raise ValueError(f"this needs one score for each sample, not {task.columns}")
    return task


def _points(task: Task, pos_label: Any) -> tuple[Floats, Floats, Floats]:
    """The falling thresholds, with the true and the false positives down to each."""

    def metric(samples: c.gpuk_samples) -> Any:
        column = Results(task.site, c.gpuk_curve_metrics)
        points = Results(task.site, c.gpuk_curve_point, task.count)
        count = task.site.where.empty((1,), "int64")
        args = c.gpuk_curves_args(samples, column.pointer)
        args.points, args.point_counts = points.pointer, count.pointer
        task.run("gpuk_curves", args)
        require_valid(column.read()[0]["counts"]["invalid"], SCORE_RULE)
        return points.read(int(count.numpy()[0]))

    points = task.score(metric, pos_label=1 if pos_label is None else pos_label)
    if pos_label is None and not any(set(task.names) <= {other, 1} for other in (0, -1)):
        raise ValueError(f"the labels are {task.names}, so say which is positive, by pos_label")
    if not len(points):
        raise ValueError("every sample is left out")
    # A GPU adds weights in a tree, so a sum can round to below the one before it.
    tp, fp = (np.maximum.accumulate(points[name]) for name in ("tp", "fp"))
    return points["threshold"].copy(), tp, fp


def _shares(counts: Floats, kind: str, otherwise: float) -> Floats:
    if counts[-1] > 0:
        return np.asarray(counts / counts[-1])
    warn_undefined(f"there are no {kind}, so their rate has no meaning")
    return np.full(len(counts), otherwise)


def _with_ends(inner: npt.NDArray[np.bool_], count: int) -> npt.NDArray[np.bool_]:
    kept = np.ones(count, bool)
    kept[1:-1] = inner
    return kept


def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
    ignore_index: int | None = None,
) -> tuple[Floats, Floats, Floats]:
    """The false and the true positive rates, and their falling thresholds."""
    thresholds, tp, fp = _points(_binary(y_true, y_score, sample_weight, ignore_index), pos_label)
    if drop_intermediate:
        kept = _with_ends((np.diff(tp, 2) != 0) | (np.diff(fp, 2) != 0), len(tp))
        thresholds, tp, fp = thresholds[kept], tp[kept], fp[kept]
    return (
        _shares(np.append(0, fp), "negatives", np.nan),
        _shares(np.append(0, tp), "positives", np.nan),
        np.append(np.inf, thresholds),
    )


def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    ignore_index: int | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Precision and recall, which end in 1 and 0, and their rising thresholds."""
    thresholds, tp, fp = _points(_binary(y_true, y_score, sample_weight, ignore_index), pos_label)
    if drop_intermediate:
        kept = _with_ends(tp[2:] != tp[:-2], len(tp))
        thresholds, tp, fp = thresholds[kept], tp[kept], fp[kept]
    precision, recall = tp / (tp + fp), _shares(tp, "positives", 1)
    return np.append(precision[::-1], 1), np.append(recall[::-1], 0), thresholds[::-1]


class AucInterval(NamedTuple):
    """An estimate with DeLong's standard error and interval. A difference also has a p-value."""

    value: float
    standard_error: float
    low: float
    high: float
    p: float | None = None


def _delong(task: Task, y_other: Any, confidence: float) -> Any:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence is {confidence}, but must be between 0 and 1")
    other = None if y_other is None else vector_if_column(array(y_other, "y_other"))
    if other and other.shape != task.said.shape:
        raise ValueError(f"y_other has shape {other.shape}, but y_score {task.said.shape}")
    task.site = Site(task.site.where, other)

    def metric(samples: c.gpuk_samples) -> Any:
        results = Results(task.site, c.gpuk_delong_metrics)
        args = c.gpuk_delong_args(samples, task.site.typed(other), confidence, results.pointer)
        task.run("gpuk_delong", args)
        metrics = results.read()[0]
        require_valid(metrics["counts"]["invalid"], SCORE_RULE)
        return metrics

    return task.score(metric)


def roc_auc_interval(
    y_true: Any, y_score: Any, *, confidence: float = 0.95, ignore_index: int | None = None
) -> AucInterval:
    """The AUC of a binary task, with DeLong's interval."""
    metrics = _delong(_binary(y_true, y_score, None, ignore_index), None, confidence)
    return AucInterval(*metrics["auc"].tolist())


def roc_auc_difference(
    y_true: Any,
    y_score: Any,
    y_other: Any,
    *,
    confidence: float = 0.95,
    ignore_index: int | None = None,
) -> AucInterval:
    """The AUC of `y_score` less that of `y_other` on the same samples, with DeLong's test."""
    metrics = _delong(_binary(y_true, y_score, None, ignore_index), y_other, confidence)
    return AucInterval(*metrics["difference"].tolist())._replace(p=float(metrics["p"]))


def concordance_index(*, time: Any, event: Any, risk: Any) -> float:
    """Harrell's index, where a higher risk means an earlier event; NaN if no pair is comparable.

    The arguments are keywords, since other libraries take them in other orders and senses.
    """
    given = {"time": time, "event": event, "risk": risk}
    arrays = [vector_if_column(array(values, name)) for name, values in given.items()]
    shapes = [values.shape for values in arrays]
    require_samples("time", shapes[0])
    if len(set(shapes)) > 1 or len(shapes[0]) > 1:
        raise ValueError(f"time, event and risk must be vectors of one length, not {shapes}")
    site = Site(*arrays)
    results = Results(site, c.gpuk_concordance_metrics)
    args = c.gpuk_concordance_args(*map(site.typed, arrays), shapes[0][0], results.pointer)
    site.run("gpuk_concordance", args, args.count)
    metrics = results.read()[0]
    require_valid(metrics["counts"]["invalid"], "an event must be 0 or 1, and a risk not NaN")
    return float(metrics["index"])
