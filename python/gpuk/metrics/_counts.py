"""Predicted against true classes: one call of the library, for all the metrics of counts."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .. import _header as c
from .._arrays import Array
from .._together import Results
from ._labels import Labels, in_order, listed, numbered
from ._task import InvalidSamples, Task, require_valid

_FEW_CLASSES = 1024  # Up to here whole numbers are classes as they are, with some perhaps unused.
_RULE = (
    "predictions must not be NaN, indicators must be 0 or 1, and weights finite and not negative"
)


class Counts:
    """`options` are fields of gpuk_classes_args. `labels` chooses the classes to report."""

    def __init__(
        self,
        y_true: Any,
        y_pred: Any,
        sample_weight: Any,
        ignore_index: int | None,
        labels: Any = None,
        matrix: bool = False,
        **options: Any,
    ) -> None:
        said = Labels(y_pred, "y_pred")
        self.task = task = Task(y_true, said.values, sample_weight, ignore_index)
        self._wanted = None if labels is None else listed(labels)
        self._with_matrix, self._options = matrix, options
        if not said.numeric and task.columns > 1:
            raise TypeError("a matrix y_pred must hold real numbers")
        if task.multiclass:
            task.score(self._count)
        elif task.multilabel:
            task.score(self._count_indicators)
        else:
            self._count_labels(said)

    def _count_indicators(self, samples: c.gpuk_samples) -> None:
        predictions = c.gpuk_array.from_buffer_copy(samples.scores)
        samples.scores = c.gpuk_array()
        self._count(samples, predictions)

    def _count_labels(self, said: Labels) -> None:
        task, wanted = self.task, self._wanted or []
        largest: list[Any] = [task.truth.largest(), said.largest(), *wanted]
        if all(isinstance(label, int) and 0 <= label < _FEW_CLASSES for label in largest):
            task.names = list(range(max(1, *largest) + 1))
            if task.would_notice(task.truth) and task.would_notice(said):
                with contextlib.suppress(InvalidSamples):  # A label may be negative.
                    return self._count(task.samples(), task.site.typed(said.values))
        found = in_order(task.truth.names() | said.names())
        if found and any(isinstance(label, str) != isinstance(found[0], str) for label in wanted):
            raise ValueError(f"pos_label or labels has {wanted}, but the labels are {found[:9]}")
        task.names = in_order({*found, *wanted})
        classes = numbered(task.names)
        samples = task.samples(task.truth.encoded(classes))
        return self._count(samples, task.site.typed(said.encoded(classes)))

    def _choose(self, samples: c.gpuk_samples, predictions: c.gpuk_array) -> list[int] | None:
        """The classes to report, unless the counts themselves will show them."""
        task = self.task
        if self._wanted is not None:
            classes = numbered(task.names)
            if unknown := [label for label in self._wanted if label not in classes]:
                raise ValueError(f"labels has {unknown}, but the classes are {task.names}")
            return [classes[label] for label in self._wanted]
        if task.multilabel:
            return list(range(task.columns))
        if task.weights is None:
            return None
        of_class = Results(task.site, c.gpuk_class_metrics, max(samples.classes, 2))
        args = c.gpuk_classes_args(samples, predictions, of_class=of_class.pointer)
        args.samples.weights = c.gpuk_array()  # A class occurs even if it has no weight.
        task.run("gpuk_classes", args)
        return _occurring(of_class.read())

    def _count(self, samples: c.gpuk_samples, predictions: c.gpuk_array | None = None) -> None:
        task, site, predictions = self.task, self.task.site, predictions or c.gpuk_array()
        samples.classes = classes = max(len(task.names), 2)
        of_class = Results(site, c.gpuk_class_metrics, classes)
        metrics = Results(site, c.gpuk_classes_metrics)
        args = c.gpuk_classes_args(samples, predictions, **self._options)
        args.of_class, args.metrics = of_class.pointer, metrics.pointer
        chosen = self._choose(samples, predictions)
        if chosen is not None:
            args.averaged = site.pointer(Array(np.isin(np.arange(classes), chosen)), "uint8")
        if self._with_matrix:
            if classes > c.GPUK_MAX_MATRIX_CLASSES:
                raise ValueError(f"a matrix can have {c.GPUK_MAX_MATRIX_CLASSES} classes at most")
            matrix = site.where.empty((classes, classes), "float64")
            args.matrix = matrix.pointer
        task.run("gpuk_classes", args)
        self.metrics = metrics.read()[0]
        require_valid(self.metrics["counts"]["invalid"], _RULE)
        every = of_class.read()
        self.occurring = [task.names[k] for k in _occurring(every)]
        chosen = _occurring(every) if chosen is None else chosen
        self.of_class = every[chosen]
        if self._with_matrix:
            self.matrix = self.as_counts(matrix.numpy()[np.ix_(chosen, chosen)])

    def as_counts(self, sums: Any) -> Any:
        """Whole numbers, unless the weights are floats."""
        weights = self.task.weights
        return sums if weights is not None and "float" in weights.dtype else sums.astype("int64")


def _occurring(of_class: Any) -> list[int]:
    return [int(k) for k in np.flatnonzero(of_class["tp"] + of_class["fp"] + of_class["fn"])]
