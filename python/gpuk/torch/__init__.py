"""The loss and the aggregation as PyTorch operators.

They run on the tensors' device, in the current stream, and never wait for the GPU. So they work
under `torch.compile` and in a CUDA graph.
"""

from ._aggregate import MovingAverages, Summary, aggregate
from ._bce import bce, binary_cross_entropy, binary_cross_entropy_with_logits

__all__ = [
    "MovingAverages",
    "Summary",
    "aggregate",
    "bce",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
]
