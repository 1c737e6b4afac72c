"""Puts guard zones around CuPy's arrays, by installing a custom allocator."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import cupy
import numpy as np

from opsweep._backends import device_guards
from opsweep._backends.device_guards import ZONE_BYTE, ZONE_BYTES


class _Owner:
    """Lives as long as any array on the memory does."""

    def __init__(self, whole: Any) -> None:
        self.whole = whole


def guarding(poison: int) -> AbstractContextManager[None]:
    manager: AbstractContextManager[None] = cupy.cuda.using_allocator(
        partial(_allocate, cupy.cuda.get_allocator(), poison)
    )
    return manager


def _allocate(usual: Callable[[int], Any], poison: int, size: int) -> Any:
    stream = cupy.cuda.get_current_stream()
    if size == 0 or stream.is_capturing():
        return usual(size)
    whole = usual(size + 2 * ZONE_BYTES)
    data = whole + ZONE_BYTES
    zones = (whole, data + size)

    def fill_zones() -> None:
        for zone in zones:
            zone.memset(ZONE_BYTE, ZONE_BYTES)
        whole.device.synchronize()

    def read_zones() -> Any:
        whole.device.synchronize()
        rows = np.empty((2, ZONE_BYTES), np.uint8)
        for zone, row in zip(zones, rows, strict=True):
            zone.copy_to_host(row.ctypes.data, ZONE_BYTES)
        return rows

    # The pool may have returned memory that this stream is still using.
    stream.synchronize()
    data.memset(poison, size)
    fill_zones()
    owner = _Owner(whole)
    user = weakref.ref(owner)
    name = "a CuPy array of the kernel's own"
    device_guards.add(
        device_guards.Buffer(
            name, data.ptr, size, lambda: user() is not None, read_zones, fill_zones
        )
    )
    memory = cupy.cuda.UnownedMemory(data.ptr, size, owner, whole.device_id)
    return cupy.cuda.MemoryPointer(memory, 0)
