"""gpuk.torch against PyTorch's own loss and autograd."""

import functools

import gpuk
import pytest

torch = pytest.importorskip("torch")
ours, theirs = gpuk.torch, torch.nn.functional


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(1)
    with torch.device(request.param):
        yield request.param


def value_and_gradients(loss_of, *inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    loss = loss_of(*leaves)
    upstream = torch.linspace(1, 2, loss.numel()).reshape(loss.shape).to(loss.dtype)
    return loss, *torch.autograd.grad(loss, leaves, upstream)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_losses_are_pytorchs(device, reduction):
    z, y = torch.randn(2, 5, 7, 3, dtype=torch.float64)
    y, weight, pos_weight = y.sigmoid(), torch.rand(7, 1).double(), 3 * torch.rand(3).double()
    for name, x, options in [
        ("binary_cross_entropy", z.sigmoid(), {}),
        ("binary_cross_entropy", z.sigmoid(), {"weight": weight}),
        ("binary_cross_entropy_with_logits", z, {"weight": weight, "pos_weight": pos_weight}),
        ("binary_cross_entropy_with_logits", z, {"pos_weight": weight}),
        ("binary_cross_entropy_with_logits", z, {"pos_weight": pos_weight[0]}),
    ]:
        losses = (
            functools.partial(getattr(module, name), target=y, reduction=reduction, **options)
            for module in (ours, theirs)
        )
        got, want = (value_and_gradients(loss, x) for loss in losses)
        torch.testing.assert_close(got, want, rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("whole_labels", [False, True])
def test_horizons_are_masked_weighted_and_summed(device, dtype, whole_labels):
    z = torch.randn(3, 5000).to(getattr(torch, dtype)).T
    y, known = torch.rand(5000, 3).round(), torch.rand(5000, 3) < 0.8
    weights, log_sigma, samples = torch.rand(3), torch.randn(3), torch.rand(5000)
    target = torch.where(known, y.long(), -1) if whole_labels else torch.where(known, y, torch.nan)
    options = {"ignore_index": -1, "sample_weight": samples} if whole_labels else {}

    def by_hand(z, log_sigma):
        terms = theirs.binary_cross_entropy_with_logits(z.float(), y, reduction="none") * known
        means = (terms * samples[:, None] if whole_labels else terms).sum(0) / known.sum(0)
        return (weights * means / (2 * log_sigma.exp() ** 2) + log_sigma).sum()

    def fused(z, log_sigma):
        return ours.bce(z, target, logits=True, weights=weights, log_sigma=log_sigma, **options)

    got, want = (value_and_gradients(loss, z, log_sigma) for loss in (fused, by_hand))
    torch.testing.assert_close(got, want, rtol=1e-4 if dtype == "float32" else 1e-2, atol=1e-7)


def rollout():
    closed, actions = torch.rand(40, 6) < 0.3, torch.randint(4, (40, 6))
    return closed, torch.randn(40, 6), torch.randint(9, (40, 6)).float(), actions


def test_aggregation_counts_each_step(device):
    closed, returns, times, actions = table = rollout()
    actions[0] = 2**32 + 2
    summary = ours.aggregate(*table, divisor=2, hold_id=1, alpha=torch.tensor(0.25))
    wins = (closed & (returns > 0)).sum(0)
    assert torch.equal(summary.wins, wins)
    assert torch.equal(summary.holds, (actions // 2 == 1).sum(0))
    assert torch.equal(summary.is_win.bool(), 2 * wins >= closed.sum(0))
    assert summary.alpha.tolist() == [0.25] * 6
    torch.testing.assert_close(summary.return_sum, (returns.double() * closed).sum(0))
    step = ours.aggregate(*(x[:, 2] for x in table))
    assert step.hold_time_sum.item() == (times * closed)[:, 2].sum().item()

    averages = ours.MovingAverages(beta=0.5)
    averages.update(summary)
    decay = 0.5 ** torch.arange(6, 0, -1).double()
    want = (decay * summary.trade_duration).sum() / decay.sum()
    torch.testing.assert_close(averages["trade_duration"], want)


def training_step(averages):
    def step(z, y, *table):
        summary = ours.aggregate(*table)
        averages.update(summary)
        rest = ours.binary_cross_entropy_with_logits(z, y, pos_weight=y[0] + 1)
        return ours.bce(2 * z, y, logits=True) + rest, summary.return_sum

    return step


def test_the_operators_compile_into_one_graph(device):
    z, y, table = torch.randn(9, 3, requires_grad=True), torch.rand(9, 3), rollout()
    arguments = (z, y, None, y[0].clone().requires_grad_(), None, None, None, True, False, True)
    torch.library.opcheck(torch.ops.gpuk.bce, arguments)
    results = []
    backend = "inductor" if device == "cuda" else "aot_eager"  # For the CPU it needs a minute.
    for wrap in (lambda f: f, torch.compile(fullgraph=True, backend=backend)):
        averages = ours.MovingAverages()
        loss, returns = wrap(training_step(averages))(z, y, *table)
        results.append((loss, *torch.autograd.grad(loss, z), returns, averages["is_close"]))
    torch.testing.assert_close(*results)
    assert results[1][-1] > 0


@pytest.mark.gpu
def test_a_cuda_graph_replays_a_step():
    with torch.device("cuda"):
        z, y, table = torch.randn(9000, 3, requires_grad=True), torch.rand(9000, 3), rollout()
        step = training_step(ours.MovingAverages())

    def both():
        loss = step(z, y, *table)[0]
        return loss.detach(), *torch.autograd.grad(loss, z)

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        both()
    with torch.cuda.graph(graph, stream=stream):
        captured = both()
    z.detach().normal_()
    graph.replay()
    torch.testing.assert_close(captured, both(), rtol=0, atol=0)


def test_bad_input_is_named():
    z, y = torch.zeros(4, 2, requires_grad=True), torch.zeros(4, 2)
    for call, words in [
        (lambda: ours.bce(z, y.T), "the target has shape"),
        (lambda: ours.bce(z, y, weights=y[:, 0]), "weights has shape"),
        (lambda: ours.bce(z, y, sample_weight=y[0]), "sample_weight has shape"),
        (lambda: ours.bce(y.long(), y), "must be floats"),
        (lambda: ours.bce(z, z), "detach"),
        (lambda: ours.binary_cross_entropy(z, y, reduction="max"), "reduction"),
        (lambda: ours.aggregate(y, y, y[1:], y.int()), "hold_times has shape"),
        (lambda: ours.aggregate(y, y, y, y.int(), divisor=0), "divisor"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(ours.bce(z, y), z, create_graph=True)
