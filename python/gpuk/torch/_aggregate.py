"""Summaries of many trading environments, and their moving averages."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _header as c
from .._arrays import run
from .._library import integer
from ._operator import require_shape, site_of, view

_FIELDS = [field[0] for field in c.gpuk_summary._fields_]
_FLAGS, _SCALARS = _FIELDS[:4], _FIELDS[4:]
_TOTALS_WORDS = ctypes.sizeof(c.gpuk_trade_totals) // 8
_AVERAGE_WORDS = ctypes.sizeof(c.gpuk_average) // 8


class Summary(NamedTuple):
    """A value for each step. The first four are int32, and the next five copies of the scalars."""

    is_close: Tensor
    is_win: Tensor
    trade_duration: Tensor
    action_is_hold: Tensor
    alpha: Tensor
    per_bar_hold_reward: Tensor
    logits_p50: Tensor
    logits_std: Tensor
    direction_accuracy: Tensor
    closed: Tensor  # The counts and sums behind the flags.
    wins: Tensor
    invalid: Tensor
    holds: Tensor
    return_sum: Tensor
    hold_time_sum: Tensor
    packed: Tensor  # The first nine as the library's 36 bytes, for MovingAverages.


def _outputs(closed: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return (
        closed.new_empty((closed.shape[1], len(_FIELDS)), dtype=torch.int32),
        closed.new_empty((closed.shape[1], _TOTALS_WORDS), dtype=torch.int64),
    )


def _aggregate(
    closed: Tensor,
    returns: Tensor,
    hold_times: Tensor,
    actions: Tensor,
    scalars: list[Tensor | None],
    divisor: int,
    hold_id: int,
) -> tuple[Tensor, Tensor]:
    """On [environments, steps] tensors."""
    environments, steps = closed.shape
    if actions.dtype.is_floating_point or steps == 0:
        raise ValueError("actions must be whole numbers, and there must be a step")
    if actions.dtype == torch.int64:  # What int32 cannot hold must not wrap round to a hold.
        actions = torch.where((actions < 0) | (actions >= 2**31), -1, actions)
    closed = closed if closed.dtype == torch.int32 else closed != 0
    narrow = all(x.is_floating_point() and x.dtype != torch.float64 for x in (returns, hold_times))
    stem, real = ("f32", "float32") if narrow else ("f64", "float64")
    table = {"closed": closed, "returns": returns, "hold_times": hold_times, "actions": actions}
    named = dict(zip(_SCALARS, scalars, strict=True))
    site = site_of(**table, **named)
    all_args = getattr(c, f"gpuk_aggregate_{stem}_totals_args")()
    args = all_args.aggregate
    for (name, tensor), dtype in zip(table.items(), ("int32", real, real, "int32"), strict=True):
        require_shape(tensor, name, (environments, steps))
        setattr(args, name, site.pointer(view(tensor, name), dtype))
    for name, scalar in named.items():
        require_shape(scalar, name, (), (1,))
        setattr(args, name, site.pointer(view(scalar, name), "float32"))
    args.environments, args.steps = environments, steps
    args.divisor, args.hold_id = integer(divisor, "divisor", 1), integer(hold_id, "hold_id")
    summaries, totals = _outputs(closed)
    args.summaries, all_args.totals = summaries.data_ptr(), totals.data_ptr()
    run(f"gpuk_aggregate_{stem}_totals", all_args, site.where, threads=torch.get_num_threads())
    return summaries, totals


_aggregation = torch.library.custom_op(
    "gpuk::aggregate",
    _aggregate,
    mutates_args=(),
    schema="(Tensor closed, Tensor returns, Tensor hold_times, Tensor actions, Tensor?[] scalars,"
    " int divisor, int hold_id) -> (Tensor, Tensor)",
)
_aggregation.register_fake(_outputs)


def aggregate(
    closed: Tensor,
    returns: Tensor,
    hold_times: Tensor,
    actions: Tensor,
    *,
    divisor: int = 1,
    hold_id: int = 0,
    **scalars: Tensor,
) -> Summary:
    """Sums up one step of [environments], or each step of [environments, steps].

    An action holds if it is not negative and `action // divisor == hold_id`. The scalars are
    tensors of one value, named as the Summary's five floats, into which they are copied.
    """
    for name in scalars:
        if name not in _SCALARS:
            raise TypeError(f"{name} is not one of the scalars: {', '.join(_SCALARS)}")
    if closed.dim() not in (1, 2):
        raise ValueError("the tensors must be [environments] or [environments, steps]")
    one_step = closed.dim() == 1
    table = [x.detach() for x in (closed, returns, hold_times, actions)]
    table = [x.unsqueeze(-1) for x in table] if one_step else table
    given = [scalars[name].detach() if name in scalars else None for name in _SCALARS]
    packed, totals = _aggregation(*table, given, divisor, hold_id)
    if one_step:
        packed, totals = packed[0], totals[0]
    return Summary._make(
        (
            *packed.unbind(-1)[: len(_FLAGS)],
            *packed.view(torch.float32).unbind(-1)[len(_FLAGS) :],
            *totals.unbind(-1)[:4],
            *totals.view(torch.float64).unbind(-1)[4:6],
            packed,
        )
    )


def _update(state: Tensor, packed: Tensor, beta: float) -> None:
    require_shape(state, "the state", (len(_FIELDS), _AVERAGE_WORDS))
    require_shape(packed, "the summary", (len(_FIELDS),), (len(packed), len(_FIELDS)))
    if state.dtype != torch.float64 or not state.is_contiguous() or not packed.numel():
        raise ValueError("the state must be packed doubles, and the summary have a step")
    site = site_of(state=state, summary=packed)
    summaries, steps = (
        site.pointer(view(packed, "summary"), "int32"),
        packed.numel() // len(_FIELDS),
    )
    args = c.gpuk_moving_averages_args(summaries, steps, beta, state.data_ptr())
    run("gpuk_moving_averages", args, site.where)


_updating = torch.library.custom_op(
    "gpuk::moving_averages",
    _update,
    mutates_args=("state",),
    schema="(Tensor(a!) state, Tensor packed, float beta) -> ()",
)


class MovingAverages:
    """A bias-corrected moving average of each of a Summary's first nine fields, on one device."""

    def __init__(self, beta: float = 0.99, device: Any = None) -> None:
        if not 0 < beta < 1:
            raise ValueError(f"beta is {beta}, but must be between 0 and 1")
        self.beta = beta
        self.state = torch.zeros(len(_FIELDS), _AVERAGE_WORDS, dtype=torch.float64, device=device)

    def update(self, summary: Summary) -> None:
        """With each step in turn; is_win and trade_duration only on valid steps with a close."""
        _updating(self.state, summary.packed, self.beta)

    def __getitem__(self, field: str) -> Tensor:
        """The current average, as a view of the state."""
        return self.state[{name: i for i, name in enumerate(_FIELDS)}[field], 0]
