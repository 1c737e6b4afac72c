"""Every call that the backend makes binds to the real function."""

import faulthandler
import os
import resource

import pytest
import torch
import ttnn
from stand_in import OPERATORS, REAL

from opsweep._backends import ttnn_calls


def binds(function, *arguments, **keywords):
    """Asks the real dispatcher, which raises TypeError unless an overload fits. One that fits then
    misses its device, often by a segmentation fault, so this happens in a child."""
    child = os.fork()
    if child == 0:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        try:
            function(*arguments, **keywords)
        except TypeError:
            os._exit(1)
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != 1


def test_a_wrong_call_does_not_bind():
    x = ttnn.from_torch(torch.zeros(32, 32), layout=ttnn.TILE_LAYOUT)
    assert binds(ttnn.hardtanh_bw, x, x, min=-1.0)
    assert not binds(ttnn.hardtanh_bw, x, x, min_val=-1.0)
    assert not binds(ttnn.hardtanh_bw, x, x, min=x)
    assert not binds(ttnn.hardtanh_bw, x)


def form_of(value):
    return value if isinstance(value, str | ttnn.GeluVariant) else type(value)


@pytest.mark.parametrize("op", OPERATORS)
def test_every_form_binds(device, op):
    name, calls = ttnn_calls.function_name(op), {}

    def record(*arguments, **keywords):
        form = (*map(form_of, arguments), *((k, form_of(v)) for k, v in keywords.items()))
        calls[form] = (arguments, keywords)
        raise NotImplementedError

    device.replace(name, record)
    overrides = {"shape": "32x32", "dtype": "bf16", "layout": "tile"}
    device.sweep(op, suites="special", overrides=overrides)
    assert calls
    for form, (arguments, keywords) in calls.items():
        assert binds(REAL[name], *arguments, **keywords), form


def signatures_of(function):
    """nanobind's own, which unlike a docstring cannot be out of date."""
    return " ".join(overload[0] for overload in function.__nb_signature__)


def test_wanted_outputs_are_passed_wherever_they_are_taken():
    assert {
        name
        for name, operation in REAL.items()
        if "are_required_outputs" in signatures_of(operation.function.__call__)
    } == ttnn_calls.TAKE_REQUIRED_OUTPUTS


def test_what_the_stand_in_replaces_exists():
    assert "memory_config: " in signatures_of(ttnn.to_device.function)
    assert "device_id: int" in signatures_of(ttnn.open_device)
    assert "MeshDevice, buffer_type" in signatures_of(ttnn._ttnn.device.GetMemoryView)
    assert hasattr(ttnn._ttnn.device.MemoryView, "num_banks")
    assert "CoreCoord" in signatures_of(ttnn.MeshDevice.compute_with_storage_grid_size)
    assert "Arch" in signatures_of(ttnn.MeshDevice.arch)
