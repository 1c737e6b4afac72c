"""The frameworks' ways to a GPU and to a time, as far as a CPU can take them."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import opsweep
from opsweep._backends.torch_arrays import Arrays
from opsweep._core import Tensor, Unsupported

# The host's memory, treated as a GPU's. A call of length 3 has the fault.
ON_A_MIRROR = """
import ctypes
import torch
from opsweep._backends.torch_arrays import Arrays

framework = "torch"
usual_start = Arrays.__init__

def start(self, device):
    usual_start(self, device)
    self.memory = "cuda:0"

def lose_device():
    Arrays.check_device = lambda self: 1 / 0
    raise RuntimeError("CUDA error: an illegal memory access was encountered")

Arrays.__init__ = start

def relu(x):
    return torch.relu(x)

def relu_bw(grad, x, *, out):
    out.copy_(torch.where(x <= 0, 0, grad))
    if x.shape == (3,):
        {fault}
"""
PAST_THE_END = "ctypes.memset(out.data_ptr() + 12, 0, 4)"


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("pass", None),
        (PAST_THE_END, "overrun"),
        ("x[0] += 1", "input-changed"),
        ("raise RuntimeError", "error"),
        ("lose_device()", "crash"),
    ],
)
def test_a_mirror_keeps_strides_and_guard_zones_and_a_fault_costs_one_case(tmp_path, fault, kind):
    path = tmp_path / "mirrored.py"
    path.write_text(ON_A_MIRROR.format(fault=fault))
    cases = ["shape=2", "shape=3", "shape=5x7 strides=padded offset=1 dtype=bf16", "shape=0"]
    results = opsweep.sweep(path, *(f"relu_bw {each}" for each in cases))
    assert [each.kind for each in results.cases] == [None, kind, None, None]
    assert results.counts["pass"] == (3 if kind else 4)


def test_a_mirror_does_not_overwrite_returned_results(tmp_path):
    path = tmp_path / "mirrored.py"
    path.write_text(ON_A_MIRROR.format(fault="pass"))
    opsweep.check("relu shape=5", path).assert_passed()


def test_a_device_without_f64_declines_it(monkeypatch):
    def empty(*sizes, dtype=None, device=None):
        if dtype is torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")

    arrays = Arrays("cpu")
    arrays.memory = "mps:0"
    monkeypatch.setattr(torch, "empty", empty)
    arrays.check_support(Tensor.view(np.ones(1, np.float32))[0])
    with pytest.raises(Unsupported, match="has no f64"):
        arrays.check_support(Tensor.view(np.ones(1))[0])


def test_bench_times_every_family_on_each_framework(tmp_path):
    cases = ["exp_bw shape=99", "batch_norm_train shape=4x3x5", "eigh shape=2x4x4 dtype=f64"]
    cases += ["all_gather shape=8 mesh=2"]
    options = ["--backend=torch", "--backend=jax", "--rounds=2", "--sample-seconds=0.001"]
    command = [sys.executable, "-m", "opsweep", "bench", *cases, *options, "--format=json"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    results = [json.loads(line) for line in printed.splitlines()]
    assert [(each["status"], each["timing"]["samples"]) for each in results] == [("pass", 2)] * 8
