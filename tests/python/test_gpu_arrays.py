"""opsweep.ops on CUDA tensors, in a copy of the package that has the emulated plug-in."""

import textwrap

import pytest
from emulated import needs_cuda

pytestmark = needs_cuda


@pytest.fixture
def with_gpus(python, emulated_package):
    """Runs statements that have tests/testing/gpu_arrays.py imported whole."""

    def run(source):
        imports = "import numpy as np, pytest, opsweep\nfrom gpu_arrays import *\n"
        done = python("-c", imports + textwrap.dedent(source))
        assert done.returncode == 0, done.stderr

    return run


def test_results_are_those_of_the_cpu_and_of_the_kind_that_was_given(with_gpus):
    with_gpus("""
        grad, a, b, c = np.random.default_rng(0).normal(size=(4, 5, 33)).astype(np.float32)
        got = opsweep.ops.addcmul_bw(*map(DeviceArray, (grad, a, b[0], c)), value=2)
        for result, expected in zip(got, opsweep.ops.addcmul_bw(grad, a, b[0], c, value=2)):
            np.testing.assert_allclose(result.to_host(), expected, rtol=2e-7, strict=True)
        w = opsweep.ops.eigvalsh(DeviceArray(np.diag([3.0, 1.0, 2.0])))
        assert w.to_host().tolist() == [1, 2, 3]
        gathered = opsweep.ops.all_gather([DeviceArray(a), DeviceArray(b)], dim=1)
        assert np.array_equal(gathered[1].to_host(), np.hstack([a, b]))
    """)


def test_the_kernel_is_queued_on_the_callers_stream_and_gpu(with_gpus):
    with_gpus("""
        cupy = install_cupy(stream=0x1230)
        x = cupy.ndarray(np.float32([-1, 2]), gpu=1)
        y = opsweep.ops.relu(x)
        assert (type(y), y.to_host().tolist()) == (cupy.ndarray, [0, 2])
        assert (x.stream_asked_for, last_launch(), waits()) == (0x1230, (1, 0x1230), 0)
        assert current_gpu() == 0

        other = DeviceArray(np.float32([-1, 2]))
        assert opsweep.ops.relu(other, out=other) is other
        assert (other.stream_asked_for, last_launch(), waits()) == (1, (0, 0), 1)
    """)


def test_operands_in_two_memories_are_refused(with_gpus):
    with_gpus("""
        host = np.ones(3, np.float32)
        for grad, x, message in [
            (DeviceArray(host), host, "elu_bw: x: it does not lie on GPU 0"),
            (DeviceArray(host, gpu=1), DeviceArray(host), "x: it does not lie on GPU 1"),
            (host, DeviceArray(host), "x: it lies on another device"),
            (DeviceArray(host), DeviceArray(host[:2]), "shape"),
        ]:
            with pytest.raises(opsweep.Error, match=message):
                opsweep.ops.elu_bw(grad, x)
        with pytest.raises(opsweep.Error, match="another device"):
            opsweep.Tensor(DeviceArray(host))
    """)


def test_a_call_that_a_graph_could_not_replay_is_refused(with_gpus, monkeypatch):
    monkeypatch.setenv("OPSWEEP_EMULATED_CAPTURE", "16")
    with_gpus("""
        x = install_cupy(stream=16).ndarray(np.float32([-1, 2]), gpu=1)
        opsweep.ops.relu(x)
        with pytest.raises(RuntimeError, match="cannot be part of a CUDA graph"):
            opsweep.ops.all_reduce([x, x])
    """)
