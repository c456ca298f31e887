"""Times lifelines and torchmetrics on the jobs of bench/evaluation.c, each if it is installed."""

from collections.abc import Callable

from peers_metrics import load, report, torch_on_gpu


def time_lifelines() -> None:
    utils = load("lifelines.utils")
    if utils is None:
        return
    numpy = load("numpy")
    random = numpy.random.default_rng(1)
    risks = numpy.log1p(random.random(1_000_000))
    times = random.exponential(size=risks.size) / numpy.exp(risks)
    events = random.random(risks.size) < 0.7
    job = "concordance 1M, one thread"
    report(job, "cpu", "lifelines", lambda: utils.concordance_index(times, -risks, events), 1)


def time_torchmetrics() -> None:
    metrics = load("torchmetrics.functional.classification")
    torch = metrics and torch_on_gpu()
    if not torch:
        return

    def timed(job: str, work: Callable[[], object]) -> None:
        report(job, "cuda", "torchmetrics", lambda: (work(), torch.cuda.synchronize()), 5)

    labels, others = torch.randint(100, (2, 1 << 26), device="cuda")
    said = torch.where(torch.rand(1 << 26, device="cuda") < 0.75, labels, others)
    timed(
        "confusion matrix 2^26, 100 classes, int64",
        lambda: metrics.multiclass_confusion_matrix(said, labels, 100, validate_args=False),
    )
    scores = torch.rand(1 << 20, 100, device="cuda")
    timed(
        "one-against-rest AUC 2^20 x 100",
        lambda: metrics.multiclass_auroc(scores, labels[: 1 << 20], 100, validate_args=False),
    )
    scores = torch.rand(1 << 20, 1000, device="cuda")
    labels = torch.randint(1000, (1 << 20,), device="cuda")
    timed(
        "argmax and top-5 2^20 x 1000",
        lambda: metrics.multiclass_accuracy(
            scores, labels, 1000, "micro", top_k=5, validate_args=False
        ),
    )


if __name__ == "__main__":
    time_torchmetrics()
    time_lifelines()
