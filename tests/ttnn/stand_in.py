"""A stand-in for a device. Tensors, conversions and memory configurations are TT-NN's own, but a
tensor stays on the host, and each operator is replaced by its golden function."""

from functools import partial
from types import SimpleNamespace

import torch
import ttnn

import opsweep
from opsweep import _core
from opsweep._backends import ttnn_backend, ttnn_calls

OPERATORS = sorted(op for op, signature in _core.signatures().items() if signature.is_elementwise)
REAL = {name: getattr(ttnn, name) for name in map(ttnn_calls.function_name, OPERATORS)}
BANKS = {ttnn.BufferType.DRAM: 12, ttnn.BufferType.L1: 64}


def tensor_like(model, values, memory_config=None, **changes):
    form = {"dtype": model.dtype, "layout": model.layout} | changes
    config = memory_config or model.memory_config()
    return ttnn.from_torch(values.detach().contiguous(), **form, memory_config=config)


def golden(name, *arguments, memory_config=None, **keywords):
    def to_torch(value):
        if not isinstance(value, ttnn.Tensor):
            return value
        return ttnn.to_torch(value).clone().requires_grad_(name.endswith("_bw"))

    function = ttnn.get_golden_function(REAL[name])
    results = function(*map(to_torch, arguments), **{k: to_torch(v) for k, v in keywords.items()})
    wrap = partial(tensor_like, arguments[name.startswith("where")], memory_config=memory_config)
    if isinstance(results, torch.Tensor):
        return wrap(results)
    return [None if result is None else wrap(result) for result in results]


class StandIn:
    def __init__(self, monkeypatch):
        self._patch = monkeypatch.setattr
        self.sent = []
        """Each host tensor that was moved to the device, with its memory configuration."""
        handle = SimpleNamespace(
            compute_with_storage_grid_size=lambda: ttnn.CoreCoord(8, 8),
            arch=lambda: ttnn.Arch.WORMHOLE_B0,
        )
        self._patch(ttnn_backend.atexit, "register", lambda *_: None)
        self.replace("open_device", lambda *, device_id: handle)
        self.replace("get_memory_view", lambda _, kind: SimpleNamespace(num_banks=BANKS[kind]))
        self.replace("to_device", self.to_device)
        for name in REAL:
            self.replace(name, partial(golden, name))

    def replace(self, name, function):
        function = partial(function)
        function.__doc__ = getattr(ttnn, name).__doc__
        self._patch(ttnn, name, function)

    def to_device(self, tensor, _, memory_config):
        self.sent.append((tensor, memory_config))
        return tensor_like(tensor, ttnn.to_torch(tensor), memory_config)

    def check(self, case):
        return opsweep.check(case, "ttnn", isolate=False)

    def sweep(self, *targets, **options):
        return opsweep.sweep("ttnn", *targets, isolate=False, **options)
