"""Regression metrics, of a vector or of each column of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _header as c
from .._arrays import array
from .._library import choice
from .._together import Results, Site
from ._labels import vector_if_column
from ._task import require_samples, require_valid, weights_of

_NARROW = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
_FLOAT_HOLDS = {*_NARROW, "bool", "int8", "uint8", "int16", "uint16"}


def _columns(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Each column's metrics and state."""
    labels = vector_if_column(array(y_true, "y_true"))
    predictions = vector_if_column(array(y_pred, "y_pred"))
    require_samples("y_true", labels.shape)
    if predictions.shape != labels.shape:
        raise ValueError(f"y_true has shape {labels.shape}, but y_pred {predictions.shape}")
    count, columns = (*labels.shape, 1)[:2]
    weights = weights_of(sample_weight, count)
    site = Site(predictions, labels, weights)
    narrow = all(each.dtype in _FLOAT_HOLDS for each in (predictions, labels, weights) if each)
    real = predicted = "float32" if narrow else "float64"
    if narrow and predictions.device is not None and predictions.dtype in _NARROW:
        predicted = predictions.dtype
    stem = f"gpuk_regression_{_NARROW.get(predicted, 'f64')}"
    metrics = Results(site, c.gpuk_regression_metrics, columns)
    states = Results(site, c.gpuk_regression_state, columns)
    inputs = (
        site.pointer(predictions, predicted),
        site.pointer(labels, real),
        site.pointer(weights, real),
    )
    args = getattr(c, f"{stem}_args")(*inputs, count, columns)
    args.state, args.metrics = states.pointer, metrics.pointer
    site.run(stem, args, count * columns)
    state = states.read()
    require_valid(state["invalid_count"].sum(), "values must be finite, and weights not negative")
    return metrics.read(), state


def _average(values: Any, multioutput: Any, variances: Any = None) -> Any:
    weights = multioutput
    if isinstance(multioutput, str):
        ways = {"raw_values": 0, "uniform_average": 1}
        ways |= {} if variances is None else {"variance_weighted": 2}
        way = choice(multioutput, "multioutput", ways)
        if way == 0:
            return values.copy()
        weights = variances if way == 2 and variances.any() else np.ones(len(values))
    weights = array(weights, "multioutput").numpy()
    if weights.shape != values.shape or not weights.sum() > 0:
        raise ValueError(f"multioutput must have {len(values)} weights, with a sum above 0")
    return float(np.average(values, weights=weights))


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The weighted mean of the squared errors."""
    return _average(_columns(y_true, y_pred, sample_weight)[0]["mse"], multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each column's mean squared error."""
    return _average(_columns(y_true, y_pred, sample_weight)[0]["rmse"], multioutput)


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The weighted mean of the errors' sizes."""
    return _average(_columns(y_true, y_pred, sample_weight)[0]["mae"], multioutput)


def max_error(y_true: Any, y_pred: Any) -> float:
    """The largest error, over all columns."""
    return float(_columns(y_true, y_pred, None)[0]["max_error"].max())


def _explained(columns: tuple[Any, Any], name: str, multioutput: Any, force_finite: bool) -> Any:
    values, variances = columns[0][name], columns[1]["label"]["spread"]
    if not force_finite:  # Constant labels score 1 or 0, for 0 / 0 and for x / 0.
        values = np.where(variances == 0, np.where(values == 0, -np.inf, np.nan), values)
    return _average(values, multioutput, variances)


def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """1 less the mean squared error over the labels' variance."""
    return _explained(_columns(y_true, y_pred, sample_weight), "r2", multioutput, force_finite)


def explained_variance_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """1 less the errors' variance over the labels'."""
    columns = _columns(y_true, y_pred, sample_weight)
    return _explained(columns, "explained_variance", multioutput, force_finite)
