"""Binary cross-entropy, whose one call gives the loss and its gradient."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import _header as c
from .._arrays import run
from ._operator import require_shape, site_of, view

_NAMES = {torch.float32: "f32", torch.float64: "f64", torch.float16: "f16", torch.bfloat16: "bf16"}
_SCHEMA = (
    "(Tensor predictions, Tensor labels, Tensor? weights, Tensor? log_sigma, Tensor? pos_weight,"
    " Tensor? sample_weights, int? ignore_index, bool logits, bool unreduced, bool differentiate)"
    " -> (Tensor, Tensor, Tensor, Tensor)"
)


def _outputs(predictions: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    """The loss, its gradients by the predictions and by log sigma, and the number of labels."""
    unreduced, differentiate = arguments[-2:]
    real = torch.float64 if predictions.dtype == torch.float64 else torch.float32
    shape = predictions.shape
    shapes = (shape if unreduced else (), shape if differentiate else (0,), shape[1:])
    floats = [predictions.new_empty(each, dtype=real) for each in shapes]
    return (*floats, predictions.new_empty((), dtype=torch.int64))


def _forward(
    predictions: Tensor,
    labels: Tensor,
    weights: Tensor | None,
    log_sigma: Tensor | None,
    pos_weight: Tensor | None,
    sample_weights: Tensor | None,
    ignore_index: int | None,
    logits: bool,
    unreduced: bool,
    differentiate: bool,
) -> tuple[Tensor, ...]:
    """On [positions, horizons] tensors."""
    positions, horizons = predictions.shape
    if predictions.dtype not in _NAMES or horizons == 0:
        raise ValueError("the predictions must be floats, with at least one horizon")
    of_horizon = {"weights": weights, "log_sigma": log_sigma, "pos_weight": pos_weight}
    for name, tensor in of_horizon.items():
        require_shape(tensor, name, (horizons,))
    require_shape(labels, "the target", (positions, horizons))
    require_shape(sample_weights, "sample_weight", (positions,), (positions, horizons))
    inputs = {"predictions": predictions, "labels": labels, "sample_weights": sample_weights}
    site = site_of(**inputs, **of_horizon)
    arrays = {name: view(x, name) for name, x in (inputs | of_horizon).items() if x is not None}
    outputs = loss, gradient, by_sigma, count = _outputs(predictions, unreduced, differentiate)

    plain = not unreduced and all(x is None for x in (pos_weight, sample_weights, ignore_index))
    exact = all(x is None or x.dtype == loss.dtype for x in (labels, weights, log_sigma))
    if plain and exact and (predictions.is_cuda or predictions.dtype == loss.dtype):
        stem = f"gpuk_bce_{_NAMES[predictions.dtype]}"  # The faster call, for these types alone.
        args = getattr(c, f"{stem}_args")(**{n: site.typed(x).values for n, x in arrays.items()})
    else:
        stem = "gpuk_weighted_bce"
        args = c.gpuk_weighted_bce_args(**{name: site.typed(x) for name, x in arrays.items()})
        args.weight_each_entry = sample_weights is not None and sample_weights.dim() == 2
        args.ignore, args.ignore_index = ignore_index is not None, ignore_index or 0
        args.unreduced_gradient = unreduced
    args.positions, args.horizons = positions, horizons
    args.logits, args.kendall = logits, log_sigma is not None
    setattr(args, "losses" if unreduced else "loss", loss.data_ptr())
    args.gradient = gradient.data_ptr() if differentiate else None
    args.log_sigma_gradient, args.total_count = by_sigma.data_ptr(), count.data_ptr()
    run(stem, args, site.where, threads=torch.get_num_threads())
    return outputs


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*output[1:3])
    ctx.mark_non_differentiable(*output[1:])


def _backward(ctx: Any, by_loss: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():
        raise RuntimeError("gpuk's BCE has no second derivative, so it cannot take create_graph")
    gradient, by_sigma = ctx.saved_tensors
    by_input: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    for place, saved in ((0, gradient), (3, by_sigma)):
        if ctx.needs_input_grad[place]:
            by_input[place] = by_loss * saved
    return tuple(by_input)


_operator = torch.library.custom_op("gpuk::bce", _forward, mutates_args=(), schema=_SCHEMA)
_operator.register_fake(_outputs)
_operator.register_autograd(_backward, setup_context=_remember)


def _call(
    input: Tensor,
    target: Tensor,
    horizons: int,
    logits: bool,
    unreduced: bool,
    ignore_index: int | None,
    **more: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """The loss, and the number of labels."""
    require_shape(target, "the target", tuple(input.shape))
    learning = torch.is_grad_enabled()
    for name, tensor in (("the target", target), *more.items()):
        if learning and tensor is not None and tensor.requires_grad and name != "log_sigma":
            raise ValueError(f"{name} needs a gradient, which this loss does not give: detach it")
    shape = (input.numel() // max(horizons, 1), horizons)
    loss, _, _, count = _operator(
        input.reshape(shape),
        target.reshape(shape),
        *(more.get(name) for name in ("weights", "log_sigma", "pos_weight", "sample_weights")),
        ignore_index,
        logits,
        unreduced,
        learning and input.requires_grad,
    )
    return loss.reshape(input.shape) if unreduced else loss, count


def bce(
    input: Tensor,
    target: Tensor,
    *,
    logits: bool = False,
    weights: Tensor | None = None,
    log_sigma: Tensor | None = None,
    pos_weight: Tensor | None = None,
    sample_weight: Tensor | None = None,
    ignore_index: int | None = None,
) -> Tensor:
    """The sum over the horizons, which are the last axis, of each one's mean loss.

    A vector is one horizon. `weights`, `log_sigma` (for Kendall's weighting) and `pos_weight` have
    a value for each horizon, and `sample_weight` one for each position or each entry. A label that
    is NaN or `ignore_index` is left out, and an invalid entry makes the loss NaN.
    """
    horizons = input.shape[-1] if input.dim() > 1 else 1
    if sample_weight is not None:
        require_shape(sample_weight, "sample_weight", tuple(input.shape[:-1]), tuple(input.shape))
        shape = (-1, horizons) if sample_weight.dim() == input.dim() else (-1,)
        sample_weight = sample_weight.reshape(shape)
    more = {"weights": weights, "log_sigma": log_sigma, "pos_weight": pos_weight}
    more["sample_weights"] = sample_weight
    return _call(input, target, horizons, logits, False, ignore_index, **more)[0]


def _as_pytorch(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    pos_weight: Tensor | None,
    logits: bool,
    ignore_index: int | None,
) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is {reduction!r}, but must be one of: mean, sum, none")
    horizons = 1
    if pos_weight is not None:  # The axes that it spans become the horizons.
        pos_weight = pos_weight.expand(input.shape[input.dim() - pos_weight.dim() :]).reshape(-1)
        horizons = pos_weight.shape[0]
    if weight is not None:
        weight = weight.expand(input.shape).reshape(-1, horizons)
    reduced = reduction == "mean" and horizons == 1
    more = {"pos_weight": pos_weight, "sample_weights": weight}
    loss, count = _call(input, target, horizons, logits, not reduced, ignore_index, **more)
    if reduced or reduction == "none":
        return loss
    return loss.sum() if reduction == "sum" else loss.sum() / count.clamp(min=1)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    ignore_index: int | None = None,
) -> Tensor:
    """As in torch.nn.functional, but with masked labels, and p and 1 - p kept at or above 1e-6."""
    return _as_pytorch(input, target, weight, reduction, None, False, ignore_index)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    ignore_index: int | None = None,
) -> Tensor:
    """As in torch.nn.functional, but a label that is NaN or `ignore_index` is left out."""
    return _as_pytorch(input, target, weight, reduction, pos_weight, True, ignore_index)
