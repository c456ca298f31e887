"""Loading the C library, calling it, and turning its statuses into exceptions."""

import ctypes
import functools
import inspect
import operator
import warnings
from pathlib import Path
from typing import Any

from . import _header as c

_library = ctypes.CDLL(str(Path(__file__).with_name("libgpuk.so")))
HAS_CUDA = hasattr(_library, "gpuk_network_cuda")


class DeviceError(RuntimeError):
    """There is no usable GPU, or it failed."""


_EXCEPTIONS: dict[int, type[Exception]] = {
    c.GPUK_BAD_ARGUMENT: ValueError,
    c.GPUK_BAD_VALUE: ValueError,
    c.GPUK_NO_MEMORY: MemoryError,
    c.GPUK_NO_DEVICE: DeviceError,
    c.GPUK_DEVICE_ERROR: DeviceError,
}


@functools.cache
def function(name: str) -> Any:
    """A function of gpuk.h. It takes a struct where C takes its address, and releases the GIL."""
    result, *arguments = c.PROTOTYPES[name]
    if not HAS_CUDA and name.endswith(("_cuda", "_workspace")):
        raise DeviceError("gpuk was built without CUDA: install it again with nvcc on the PATH")
    found = getattr(_library, name)
    found.restype, found.argtypes = result, arguments
    return found


def check(status: c.gpuk_status) -> None:
    """Raises the exception of a failed status."""
    if status.code != c.GPUK_OK:
        message = status.message.decode(errors="replace")
        raise _EXCEPTIONS.get(status.code, RuntimeError)(message)


def call(name: str, *arguments: object) -> None:
    """Calls a function that returns a status."""
    check(function(name)(*arguments))


def warn(message: str) -> None:
    """A warning that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def integer(value: Any, name: str, low: int = 0, high: int = 2**31 - 1) -> int:
    """A whole number for a struct, in which ctypes would let it wrap round."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if not low <= number <= high:
        raise ValueError(f"{name} is {number}, but must be from {low} to {high}")
    return number


def choice(value: object, name: str, options: dict[str, int]) -> int:
    """The library's number for one of some words."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} is {value!r}, but must be one of: {', '.join(options)}")
    return options[value]
