"""The resident genes, and what surrounds a long call: progress, Ctrl-C, threads and failures."""

import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import gpuk
import numpy as np
import pytest
from gpuk import _genes, _watch
from gpuk import _header as c
from single_cell import CELLS, COUNTS, FRAME, GENES, OBS, assert_same

BACKENDS = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_subsets_network_is_that_of_the_cut_matrix(backend):
    first, is_t = OBS.batch == 1, OBS.kind == "T"
    with gpuk.Genes(FRAME, cells=first, depth=OBS["size"], backend=backend) as genes:
        assert (genes.shape, genes.backend) == ((first.sum(), GENES), backend)
        for cells, used in ((None, first), (is_t, first & is_t)):
            options = {"groups": OBS.kind, "stats": True}
            want = gpuk.network(FRAME[used], depth=OBS["size"], backend=backend, **options)
            assert_same(genes.network(cells=cells, **options), want)


def test_the_matrix_may_be_dropped():
    values = COUNTS.copy()
    genes, alive = gpuk.Genes(values), weakref.ref(values)
    del values
    assert alive() is None
    assert_same(genes.network(), gpuk.network(COUNTS))


def test_closed_genes_refuse():
    with gpuk.Genes(COUNTS) as genes:
        pass
    genes.close()
    assert "closed" in repr(genes)
    with pytest.raises(ValueError, match="closed"):
        genes.network()


def test_closing_during_a_call_waits_for_it():
    genes = None
    genes = gpuk.Genes(COUNTS, progress=lambda *_: genes and genes.close())
    assert_same(genes.network(), gpuk.network(COUNTS))
    assert not genes._handle._free.alive


def test_threads_share_the_genes():
    methods = ["pidc", "mi", "clr", "puc"] * 2
    with gpuk.Genes(COUNTS) as genes, ThreadPoolExecutor(4) as pool:
        networks = list(pool.map(lambda method: genes.network(method=method), methods))
    for method, edges in zip(methods, networks, strict=True):
        assert_same(edges, gpuk.network(COUNTS, method=method))


STAGES = ["survey", "read", "discretize", "score", "context"]


def test_progress_sees_each_stage_end(capsys):
    shares = {}
    gpuk.network(COUNTS, adjust=True, progress=shares.__setitem__)
    assert shares.items() >= dict.fromkeys(STAGES, 1).items()
    assert capsys.readouterr().err == ""


def test_a_bar_is_drawn_unless_quiet(capsys, monkeypatch):
    pytest.importorskip("tqdm")
    monkeypatch.setattr(_watch, "BAR_DELAY", 0)
    gpuk.network(COUNTS, progress=True, quiet=True)
    assert capsys.readouterr().err == ""
    gpuk.network(COUNTS, progress=True)
    assert "score" in capsys.readouterr().err


@pytest.mark.parametrize("stage", STAGES)
def test_ctrl_c_stops_each_stage(stage):
    seen = []

    def interrupt(current, _):
        seen.append(current)
        if current == stage:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        gpuk.network(COUNTS, progress=interrupt)
    assert seen.index(stage) == len(seen) - 1
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_genes_outlive_an_exception_in_progress():
    failures = [ZeroDivisionError()]

    def fail_once(stage, _):
        if stage == "score" and failures:
            raise failures.pop()

    with gpuk.Genes(COUNTS, progress=fail_once) as genes:
        with pytest.raises(ZeroDivisionError):
            genes.network()
        assert_same(genes.network(), gpuk.network(COUNTS))


def test_a_result_past_the_hosts_memory_is_refused_before_scoring(monkeypatch):
    monkeypatch.setattr(_genes, "host_memory", lambda: 10**6)
    shares = {}
    with pytest.raises(MemoryError, match="host"):
        gpuk.network(np.tile(COUNTS[:50], 40), backend="cpu", progress=shares.__setitem__)
    assert not shares.get("score")


@pytest.fixture
def failing_gpu(monkeypatch):
    """The CPU poses as a GPU on which each call in the list fails, once for each time it is listed."""
    failing, real = [], _watch.function

    def function(name):
        def call(*arguments):
            poses = name == "gpuk_genes_create" and arguments[0].backend != c.GPUK_CPU
            if poses:
                arguments[0].backend = c.GPUK_CPU
            status = real(name)(*arguments)
            if poses:
                c.gpuk_choice.from_address(arguments[1].choice).backend = c.GPUK_CUDA
            if name not in failing:
                return status
            failing.remove(name)
            if name == "gpuk_infer":
                arguments[3].report.choice.backend = c.GPUK_CUDA
            return c.gpuk_status(c.GPUK_DEVICE_ERROR, message=b"it fell off the bus")

        return call

    monkeypatch.setattr(_watch, "function", function)
    return failing


@pytest.mark.parametrize("calls", [["gpuk_genes_add"], ["gpuk_infer"], ["gpuk_infer"] * 2])
def test_auto_retries_on_the_cpu(failing_gpu, calls):
    failing_gpu += calls
    with pytest.warns(UserWarning, match="fell back from the GPU.*fell off"):
        edges = gpuk.network(COUNTS)
    assert edges.attrs["backend"] == "cpu"
    assert_same(edges, gpuk.network(COUNTS, backend="cpu"))


def test_cuda_never_falls_back(failing_gpu):
    failing_gpu.append("gpuk_genes_add")
    with pytest.raises(gpuk.DeviceError, match="fell off"):
        gpuk.network(COUNTS, backend="cuda")


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu():
    want = gpuk.network(COUNTS, matrix=True, backend="cpu")
    for backend, binning in (("cuda", "auto"), ("cuda", "cpu"), ("cpu", "cuda")):
        matrix = gpuk.network(COUNTS, matrix=True, backend=backend, bb_backend=binning)
        assert (matrix.attrs["backend"], matrix.attrs["cells"]) == (backend, CELLS)
        np.testing.assert_allclose(matrix, want, rtol=0, atol=1e-8)
