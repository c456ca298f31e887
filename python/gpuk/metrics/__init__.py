"""Metrics with scikit-learn's names and arguments, on NumPy, CuPy, PyTorch or DLPack arrays.

A call runs on the GPU, in the current stream, if one of its arrays is there. Results are floats
and NumPy arrays. A NaN in `y_true`, or a label equal to `ignore_index`, leaves its sample out.
"""

from ._classes import (
    accuracy_score,
    confusion_matrix,
    f1_score,
    matthews_corrcoef,
    multilabel_confusion_matrix,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    top_k_accuracy_score,
)
from ._probabilities import brier_score_loss, calibration_error, log_loss
from ._ranking import (
    AucInterval,
    average_precision_score,
    concordance_index,
    precision_recall_curve,
    roc_auc_difference,
    roc_auc_interval,
    roc_auc_score,
    roc_curve,
)
from ._regression import (
    explained_variance_score,
    max_error,
    mean_absolute_error,
    mean_squared_error,
    r2_score,
    root_mean_squared_error,
)
from ._task import UndefinedMetricWarning

__all__ = [
    "AucInterval",
    "UndefinedMetricWarning",
    "accuracy_score",
    "average_precision_score",
    "brier_score_loss",
    "calibration_error",
    "concordance_index",
    "confusion_matrix",
    "explained_variance_score",
    "f1_score",
    "log_loss",
    "matthews_corrcoef",
    "max_error",
    "mean_absolute_error",
    "mean_squared_error",
    "multilabel_confusion_matrix",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "recall_score",
    "roc_auc_difference",
    "roc_auc_interval",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "top_k_accuracy_score",
]
