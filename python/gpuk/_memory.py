"""The library's memory: how much the host has, and who may free the resident genes."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from ._library import function


def host_memory() -> int:
    """The least of RAM and the limits of this process's cgroups, past which it would be killed."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controller, name = line.split(":", 2)
        file = "memory.limit_in_bytes" if controller == "memory" else "memory.max"
        for group in (Path(name), *Path(name).parents):
            with contextlib.suppress(OSError, ValueError):  # No such file, or no limit in it.
                limits.append(int(Path(f"/sys/fs/cgroup/{controller}{group}", file).read_text()))
    return min(limits)


class Handle:
    """A gpuk_genes pointer. Closing frees it once no call is using it, and so does dropping it."""

    def __init__(self) -> None:
        self._pointer = ctypes.c_void_p()
        self._lock = threading.Lock()
        self._users = 0
        self.closed = False
        self._free = weakref.finalize(self, function("gpuk_genes_free"), self._pointer)
        self._free.atexit = False  # A daemon thread may still be using it then.

    @contextlib.contextmanager
    def used(self) -> Iterator[ctypes.c_void_p]:
        with self._lock:
            if self.closed:
                raise ValueError("these genes have been closed")
            self._users += 1
        try:
            yield self._pointer
        finally:
            with self._lock:
                self._users -= 1
            self._free_if_done()

    def close(self) -> None:
        self.closed = True
        self._free_if_done()

    def _free_if_done(self) -> None:
        with self._lock:
            if self.closed and not self._users:
                self._free()
