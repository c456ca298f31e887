import glob
import os

import pytest
from gpuk._library import HAS_CUDA


def pytest_runtest_setup(item):
    if not item.get_closest_marker("gpu") or (HAS_CUDA and glob.glob("/dev/nvidia[0-9]*")):
        return
    reason = "no GPU" if HAS_CUDA else "this build has no CUDA"
    if os.environ.get("REQUIRE_GPU") == "1":
        pytest.fail(f"REQUIRE_GPU=1, but {reason}")
    pytest.skip(reason)


@pytest.fixture(
    params=[
        "numpy",
        "torch",
        pytest.param("cupy", marks=pytest.mark.gpu),
        pytest.param("torch_cuda", marks=pytest.mark.gpu),
    ]
)
def place(request):
    """Turns a NumPy array into each kind of array in turn."""
    library = pytest.importorskip(request.param.removesuffix("_cuda"))
    if library.__name__ != "torch":
        return library.asarray
    device = "cuda" if request.param == "torch_cuda" else "cpu"
    return lambda values: library.tensor(values.copy(), device=device)
