"""The survival marginal-slope loss: its derivatives row by row, and fits.

c = sqrt(1 + (s g)^2 cov),   eta0 = q0 c + s g z,   eta1 = q1 c + s g z
loss = w [logPhi(-eta0) - (1 - d) logPhi(-eta1) - d (logphi(eta1) + log(qd1 c))]
"""

from __future__ import annotations

import ctypes
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from . import _header as c
from ._arrays import Array, array
from ._library import check, choice, integer
from ._together import Results, Site
from ._watch import Progress, Watch

__all__ = ["ConvergenceWarning", "Fit", "Jets", "fit", "fit_model", "jets"]

_PRIMARIES = ("q0", "q1", "qd1", "g")
_BACKENDS = {"auto": c.GPUK_AUTO, "cpu": c.GPUK_CPU, "cuda": c.GPUK_CUDA}


class Jets(NamedTuple):
    """Arrays of the inputs' library. Derivatives are by (q0, q1, qd1, g)."""

    value: Any
    gradient: Any
    hessian: Any
    third: Any  # Contracted with `direction`; None without it.
    fourth: Any  # Contracted with `u` and `v`; None without them.


class ConvergenceWarning(UserWarning):
    """A fit stopped before it found a minimum."""


@dataclass(frozen=True)
class Fit:
    """Where a fit stopped. Its standard errors are NaN unless it converged."""

    coefficients: pd.Series[float]
    standard_errors: pd.Series[float]
    log_likelihood: float
    converged: bool
    reason: str  # Why it did not converge.
    steps: int
    backend: str
    scale: float | None = None  # Of the log-normal model.
    scale_error: float | None = None
    covariance: Any = None  # Of fit_model's coefficients.


def _vectors(first: str, given: Mapping[str, Any]) -> dict[str, Array]:
    """Those that are given. Each has the length of the first, or is a number for every row."""
    arrays = {name: array(x, name) for name, x in given.items() if x is not None or name == first}
    shape = arrays[first].shape
    if len(shape) != 1:
        raise ValueError(f"{first} must be a vector, not of shape {shape}")
    for name, values in arrays.items():
        if values.shape == ():
            arrays[name] = Array(np.full(shape, values.numpy()))
        elif values.shape != shape:
            raise ValueError(f"{name} has shape {values.shape}, but {first} has {shape}")
    return arrays


def _rows(site: Site, columns: dict[str, Array], probit_scale: float) -> c.gpuk_survival_rows:
    if probit_scale == 0:  # The library would take it for its default.
        raise ValueError("for a probit_scale of 0, leave out z and cov instead")
    pointers = {name: site.pointer(values, "float64") for name, values in columns.items()}
    return c.gpuk_survival_rows(columns["d"].shape[0], probit_scale=probit_scale, **pointers)


def _direction(site: Site, values: Array, name: str, count: int) -> c.gpuk_survival_direction:
    if values.shape == (4,):
        return c.gpuk_survival_direction(shared=tuple(values.numpy().tolist()))
    if values.shape != (count, 4):
        raise ValueError(f"{name} has shape {values.shape}, but must have (4,) or ({count}, 4)")
    return c.gpuk_survival_direction(per_row=site.pointer(values, "float64"))


def jets(
    *,
    d: Any,
    q0: Any = None,
    q1: Any = None,
    qd1: Any = None,
    g: Any = None,
    w: Any = None,
    z: Any = None,
    cov: Any = None,
    probit_scale: float = 1.0,
    direction: Any = None,
    u: Any = None,
    v: Any = None,
    summed: bool = False,
) -> Jets:
    """Each row's loss and derivatives, or their sums, computed where the arrays are.

    q0 defaults to -inf (no delayed entry), w to 1 and the others to 0. An invalid row gives NaN and
    a warning. A direction is four numbers, or four for each row.
    """
    if (u is None) != (v is None):
        raise ValueError("give both u and v, or neither")
    columns = _vectors("d", dict(d=d, q0=q0, q1=q1, qd1=qd1, g=g, w=w, z=z, cov=cov))  # noqa: C408
    given = {"direction": direction, "u": u, "v": v}
    directions = {name: array(x, name) for name, x in given.items() if x is not None}
    site = Site(*columns.values(), *directions.values())
    args = c.gpuk_survival_jets_args(_rows(site, columns, probit_scale))
    count = args.rows.count
    for name, values in directions.items():
        setattr(args, name, _direction(site, values, name, count))
    shapes = {"value": (), "gradient": (4,), "hessian": (4, 4)}
    shapes |= {order: (4, 4) for order, x in (("third", direction), ("fourth", u)) if x is not None}
    outputs = dict.fromkeys(Jets._fields)
    for name, shape in shapes.items():
        output = site.where.empty(shape if summed else (count, *shape), "float64")
        setattr(args, name, output.pointer)
        outputs[name] = output.data
    results = Results(site, c.gpuk_survival_invalid)
    args.invalid = results.pointer
    site.run("gpuk_survival_sums" if summed else "gpuk_survival_jets", args, 16 * count)
    invalid, first = results.read()[0].tolist()
    if invalid:
        message = f"{invalid} row(s) are invalid and give NaN; row {first} is the first"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Jets(**outputs)


def _run_fit(
    name: str,
    args: Any,
    context: c.gpuk_context,
    max_steps: int,
    tolerance: float,
    progress: Progress,
) -> dict[str, Any]:
    """The fields of a Fit that say how it went."""
    result, ran = c.gpuk_survival_fit_result(), c.gpuk_choice(c.GPUK_CUDA)
    args.max_steps, args.tolerance = integer(max_steps, "max_steps", 1), tolerance
    args.result, args.choice = ctypes.addressof(result), ctypes.addressof(ran)
    with Watch(progress) as watch:
        context.progress = watch.callback
        status = watch.status(name, context, args)
    if status.row >= 0:
        column = f", column {status.column}" if status.column >= 0 else ""
        raise ValueError(f"row {status.row}{column}: {status.message.decode()}")
    check(status)
    reason = result.reason.decode()
    if reason:
        warnings.warn(f"the fit did not converge: {reason}", ConvergenceWarning, stacklevel=3)
    return {
        "log_likelihood": -result.loss,
        "converged": result.stop == c.GPUK_FIT_CONVERGED,
        "reason": reason,
        "steps": result.steps,
        "backend": "cuda" if ran.backend == c.GPUK_CUDA else "cpu",
    }


def _covariates(value: Any, count: int) -> tuple[Array, list[Any]]:
    names = None
    if isinstance(value, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(value)
        names = list(frame.columns)
        if text := [n for n, kind in frame.dtypes.items() if kind.kind not in "biuf"]:
            raise TypeError(f"the covariates {text} are not numbers: pandas.get_dummies codes them")
        value = frame.to_numpy("float64", na_value=np.nan)
    matrix = np.empty((count, 0)) if value is None else array(value, "covariates").numpy()
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != count:
        raise ValueError(f"covariates has shape {matrix.shape}, but there are {count} times")
    return Array(matrix), names or [f"x{j + 1}" for j in range(matrix.shape[1])]


def fit(
    time: Any,
    event: Any,
    covariates: Any = None,
    *,
    entry: Any = None,
    sample_weight: Any = None,
    backend: str = "auto",
    max_steps: int = 200,
    tolerance: float = 1e-8,
    progress: Progress = None,
) -> Fit:
    """Fits log time = intercept + covariates' b + scale * normal noise, as R's `survreg` does.

    An event is 1, or 0 if censored. `entry` is the time of a delayed entry, or 0. The design is
    built on the host, and copied to the GPU once if the fit runs there.
    """
    given = {"time": time, "event": array(event, "event").data, "entry": entry}
    vectors = _vectors("time", given | {"sample_weight": sample_weight})
    [count] = vectors["time"].shape
    matrix, names = _covariates(covariates, count)
    site = Site(matrix)
    pointers = {name: site.pointer(Array(x.numpy()), "float64") for name, x in vectors.items()}
    estimates, errors = np.empty((2, len(names) + 2))
    args = c.gpuk_survival_lognormal_args(
        times=pointers["time"],
        events=pointers["event"],
        covariates=site.pointer(matrix, "float64"),
        entries=pointers.get("entry"),
        weights=pointers.get("sample_weight"),
        count=count,
        columns=len(names),
        estimates=estimates.ctypes.data,
        standard_errors=errors.ctypes.data,
    )
    context = c.gpuk_context(backend=choice(backend, "backend", _BACKENDS))
    outcome = _run_fit("gpuk_survival_lognormal", args, context, max_steps, tolerance, progress)
    terms = ["intercept", *names]
    return Fit(
        pd.Series(estimates[:-1], terms),
        pd.Series(errors[:-1], terms),
        scale=float(estimates[-1]),
        scale_error=float(errors[-1]),
        **outcome,
    )


def fit_model(
    start: Any,
    designs: Mapping[str, Any],
    *,
    d: Any,
    first: Mapping[str, int] | None = None,
    offsets: Mapping[str, Any] | None = None,
    w: Any = None,
    z: Any = None,
    cov: Any = None,
    probit_scale: float = 1.0,
    backend: str = "auto",
    max_steps: int = 200,
    tolerance: float = 1e-8,
    progress: Progress = None,
) -> Fit:
    """Fits the general model by damped Newton steps from the coefficients `start`.

    The three mappings go by primary: "q0", "q1", "qd1" and "g". Each primary is its offset, plus
    its design matrix times the coefficients from its `first` (default 0) on. If an array is on a
    GPU, the fit runs there.
    """
    first, offsets = first or {}, offsets or {}
    for name in (*designs, *first, *offsets):
        choice(name, "a primary", dict.fromkeys(_PRIMARIES, 0))
    coefficients = np.array(_vectors("start", {"start": start})["start"].numpy(), "float64")
    p = integer(len(coefficients), "the length of start", 1, c.GPUK_MAX_SURVIVAL_COEFFICIENTS)
    columns = _vectors("d", {"d": d, "w": w, "z": z, "cov": cov, **offsets})
    matrices = {name: array(matrix, f"the design of {name}") for name, matrix in designs.items()}
    site = Site(*columns.values(), *matrices.values())
    model = c.gpuk_survival_model_args(_rows(site, columns, probit_scale))
    model.coefficients, model.coefficient_count = coefficients.ctypes.data, p
    for name, matrix in matrices.items():
        if len(matrix.shape) != 2 or matrix.shape[0] != model.rows.count:
            raise ValueError(f"the design of {name} has shape {matrix.shape}, not a row for each d")
        place = integer(first.get(name, 0), f"first[{name!r}]")
        design = c.gpuk_survival_design(site.pointer(matrix, "float64"), matrix.shape[1], place)
        setattr(model, name, design)
    errors, covariance = np.empty(p), np.empty((p, p))
    args = c.gpuk_survival_fit_args(model, coefficients=coefficients.ctypes.data)
    args.standard_errors, args.covariance = errors.ctypes.data, covariance.ctypes.data
    context = c.gpuk_context(backend=choice(backend, "backend", _BACKENDS))
    call = "gpuk_survival_fit" if site.where.device is None else "gpuk_survival_fit_cuda"
    if site.where.device is not None and backend == "cpu":
        raise ValueError("backend is 'cpu', but an array is on a GPU")
    with site.where.selected():
        context.stream = site.where.stream
        outcome = _run_fit(call, args, context, max_steps, tolerance, progress)
    return Fit(pd.Series(coefficients), pd.Series(errors), covariance=covariance, **outcome)
