"""What the operators share."""

from __future__ import annotations

from torch import Tensor

from .._arrays import Array, array
from .._together import Site


def view(tensor: Tensor | None, name: str) -> Array | None:
    return None if tensor is None else array(tensor, name)


def site_of(**tensors: Tensor | None) -> Site:
    """The tensors' one device. A copy from another would wait, which a CUDA graph cannot."""
    devices = {name: str(x.device) for name, x in tensors.items() if x is not None}
    if len(set(devices.values())) > 1:
        raise ValueError(f"the tensors must be on one device, but are on {devices}")
    return Site(*(view(tensor, name) for name, tensor in tensors.items()))


def require_shape(tensor: Tensor | None, name: str, *shapes: tuple[int, ...]) -> None:
    if tensor is not None and tuple(tensor.shape) not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but must have {wanted}")
