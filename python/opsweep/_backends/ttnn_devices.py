"""Opens TT-NN's devices: one for elementwise operators, or a mesh for a collective."""

from __future__ import annotations

import atexit
import math
import os
import re
from dataclasses import dataclass
from typing import Any

import ttnn

from opsweep._backends import ttnn_errors
from opsweep._backends.ttnn_tensors import Chip
from opsweep._core import Error

Mesh = tuple[int, int]


@dataclass(frozen=True)
class Device:
    handle: Any
    chip: Chip
    mesh: Mesh | None = None

    def bytes_in_use(self) -> int:
        """In each bank of L1 and of DRAM."""
        views = (ttnn.get_memory_view(self.handle, memory) for memory in _memories())
        return sum(view.total_bytes_allocated_per_bank for view in views)


class Devices:
    """A chip can belong to only one open device, so changing the mesh closes the previous one."""

    def __init__(self, device: str) -> None:
        if not re.fullmatch(r"[0-9]{0,9}", device):
            raise Error(f"a TT-NN device is a number, as in ttnn:0, not '{device}'")
        self._number = int(device or 0)
        self._open: Device | None = None
        try:
            architecture = self.single().handle.arch().name.lower()
        # The exception's type depends on which layer of TT-NN fails.
        except Exception as error:
            reason = ttnn_errors.reason(error)
            raise Error(f"TT-NN cannot open device {self._number}: {reason}") from None
        self.name = architecture + (".simulated" if os.environ.get("TT_METAL_SIMULATOR") else "")
        atexit.register(self.close)

    def single(self) -> Device:
        if self._open is None or self._open.mesh is not None:
            self.close()
            self._open = _described(ttnn.open_device(device_id=self._number))
        return self._open

    def mesh(self, mesh: Mesh) -> Device:
        if self._open is None or self._open.mesh != mesh:
            ranks, chips = math.prod(mesh), ttnn.GetNumAvailableDevices()
            if ranks > chips:
                raise NotImplementedError(f"the mesh needs {ranks} chips, and there are {chips}")
            self.close()
            ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
            try:
                handle = ttnn.open_mesh_device(mesh_shape=ttnn.MeshShape(*mesh))
            except RuntimeError:
                ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)
                raise
            self._open = _described(handle, mesh)
        return self._open

    def close(self) -> None:
        device, self._open = self._open, None
        if device is None:
            return
        if device.mesh is None:
            ttnn.close_device(device.handle)
        else:
            ttnn.close_mesh_device(device.handle)
            ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)


def _memories() -> tuple[Any, Any]:
    return ttnn.BufferType.DRAM, ttnn.BufferType.L1


def _described(handle: Any, mesh: Mesh | None = None) -> Device:
    grid = handle.compute_with_storage_grid_size()
    dram, l1 = (ttnn.get_memory_view(handle, memory).num_banks for memory in _memories())
    return Device(handle, Chip((grid.x, grid.y), dram, l1), mesh)
