"""Times the peers of bench/bce.c.

usage: peers_bce.py [SHARED_FOLDER]

On one core the peer is eager PyTorch. On the GPU they are torch.compile, and foxhunt's kernel if
the folder holds its source, each in a CUDA graph as gpuk is.
"""

import functools
import importlib
import importlib.util
import json
import math
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from peers_metrics import report

HORIZONS = 5
# The name, the positions, and the calls in a graph.
JOBS = [("bce 512 x 5", 512, 100), ("bce 2^22 x 5", 1 << 22, 5)]


def time_in_graph(torch: Any, call: Callable[[], object], calls: int, runs: int) -> float:
    """Median seconds of one call."""
    call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    seconds: list[float] = []
    for _ in range(runs):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # Keeps the GPU busy while the timed replay is enqueued.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        seconds.append(start.elapsed_time(end) / 1e3 / calls)
    return statistics.median(seconds)


def loss_and_gradient(torch: Any) -> Callable[[Any, Any], tuple[Any, Any]]:
    """Both in one function, so that the compiler can fuse them and has no backward to build."""

    def both(predictions: Any, labels: Any) -> tuple[Any, Any]:
        known = ~labels.isnan()
        counts = known.sum(0).clamp(min=1)
        p = predictions.clamp(1e-6, 1 - 1e-6)
        terms = -(labels * p.log() + (1 - labels) * torch.log1p(-p))
        loss = (torch.where(known, terms, 0).sum(0) / counts).sum()
        return loss, torch.where(known, (p - labels) / (p * (1 - p) * counts), 0)

    return both


def with_autograd(torch: Any) -> Callable[[Any, Any], tuple[Any, Any]]:
    """The usual way: compile the loss, and let autograd derive its gradient."""

    def masked_loss(predictions: Any, labels: Any) -> Any:
        known = ~labels.isnan()
        p, y = predictions.clamp(1e-6, 1 - 1e-6), torch.where(known, labels, 0)
        terms = torch.nn.functional.binary_cross_entropy(p, y, reduction="none")
        return ((terms * known).sum(0) / known.sum(0).clamp(min=1)).sum()

    loss_of = torch.compile(masked_loss, dynamic=False)

    def step(predictions: Any, labels: Any) -> tuple[Any, Any]:
        leaf = predictions.detach().requires_grad_()
        loss = loss_of(leaf, labels)
        return loss.detach(), torch.autograd.grad(loss, leaf)[0]

    return step


def load_foxhunt(torch: Any, folder: Path) -> Callable[[Any, Any], tuple[Any, Any]] | None:
    source = folder / "sources" / "bce_loss_multi_horizon.cu.txt"
    if not source.is_file() or not importlib.util.find_spec("cupy"):
        print("skipped foxhunt: it needs CuPy and its source", file=sys.stderr)
        return None
    cupy, numpy = importlib.import_module("cupy"), importlib.import_module("numpy")
    text = source.read_text(encoding="utf-8")
    code = text[text.index("#define") :].encode("ascii", "ignore").decode()
    kernel = cupy.RawKernel(code, "bce_multi_horizon_forward_backward")

    def both(predictions: Any, labels: Any) -> tuple[Any, Any]:
        loss, means, count, by_sigma = (predictions.new_empty(HORIZONS) for _ in range(4))
        gradient = torch.empty_like(predictions)
        inputs = [predictions.data_ptr(), labels.data_ptr(), 0, 0]
        outputs = [tensor.data_ptr() for tensor in (loss, means, gradient, count, by_sigma)]
        arguments = (
            *map(numpy.uint64, inputs),
            *map(numpy.int32, predictions.shape),
            *map(numpy.uint64, outputs),
        )
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
            kernel((1,), (256,), arguments)
        return loss[0], gradient

    return both


def time_peer(torch: Any, peer: str, call: Callable[[Any, Any], tuple[Any, Any]]) -> None:
    for job, positions, calls in JOBS:
        torch.manual_seed(0)
        predictions, draws = torch.rand(2, positions, HORIZONS, device="cuda")
        predictions = 0.01 + 0.98 * predictions
        labels = torch.where(draws < 0.1, math.nan, (draws > 0.55).float())
        loss, gradient = call(predictions, labels)
        want_loss, want_gradient = loss_and_gradient(torch)(predictions, labels)
        torch.testing.assert_close(loss, want_loss, rtol=1e-3, atol=0)
        torch.testing.assert_close(gradient, want_gradient, rtol=1e-3, atol=0)
        slow = peer == "foxhunt" and positions > 512  # It runs on one block.
        timed = functools.partial(call, predictions, labels)
        seconds = time_in_graph(torch, timed, 1 if slow else calls, 3 if slow else 21)
        row = {"job": job, "backend": "cuda", "peer": peer, "seconds": seconds}
        print(json.dumps(row), flush=True)


def time_eager_on_one_core(torch: Any) -> None:
    """PyTorch's own loss and its backward pass, which have no mask to apply."""
    torch.set_num_threads(1)
    functions = torch.nn.functional
    p, soft = 0.01 + 0.98 * torch.rand(2, 1 << 22, HORIZONS)

    def step(loss_of: Any, predictions: Any, labels: Any) -> None:
        leaf = predictions.detach().requires_grad_()
        loss_of(leaf, labels).backward()

    for name, loss_of, predictions, labels in (
        ("", functions.binary_cross_entropy, p, soft.round()),
        (", soft labels", functions.binary_cross_entropy, p, soft),
        (", logits", functions.binary_cross_entropy_with_logits, 10 * p - 5, soft.round()),
        (", logits, soft labels", functions.binary_cross_entropy_with_logits, 10 * p - 5, soft),
    ):
        timed = functools.partial(step, loss_of, predictions, labels)
        report(f"bce 2^22 x 5{name}, one thread", "cpu", "eager PyTorch", timed, 3)


def main() -> None:
    # Starting a pool of compilers takes longer than these few kernels do.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch:
        time_eager_on_one_core(torch)
    if not torch or not torch.cuda.is_available():
        print("skipped the BCE peers on the GPU: they need PyTorch and a GPU", file=sys.stderr)
        return
    foxhunt = load_foxhunt(torch, Path(sys.argv[1])) if len(sys.argv) > 1 else None
    if foxhunt:
        time_peer(torch, "foxhunt", foxhunt)
    time_peer(torch, "torch.compile", with_autograd(torch))
    by_hand = torch.compile(loss_and_gradient(torch), dynamic=False)
    time_peer(torch, "torch.compile, gradient by hand", by_hand)


if __name__ == "__main__":
    main()
