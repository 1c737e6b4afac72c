"""The backend from end to end, on the stand-in for a device, with faults planted in it."""

import json
import os
import subprocess
import sys

import pytest
import torch
import ttnn
from stand_in import golden, tensor_like

from opsweep._backends import open_backend

CASE = "elu_bw shape=2x33x65 dtype=bf16 layout=tile alpha=1.5"
SHARDED = f"{CASE} shard=block grid=3x2"


def command(*words):
    """Without the mock cluster."""
    variables = {k: v for k, v in os.environ.items() if "MOCK" not in k}
    return subprocess.run(
        [sys.executable, "-m", "opsweep", *words],
        env=variables,
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_without_a_device_the_message_is_clear(tmp_path):
    listed = json.loads(command("backends", "ttnn:9999", "--format=json").stdout)
    assert not listed["available"]
    assert "TT-NN cannot open device 9999: " in listed["reason"]
    assert "\n" not in listed["reason"]
    done = command("run", "elu_bw", "--backend=ttnn:9999", f"--db={tmp_path}/runs.db")
    assert done.returncode == 2
    assert listed["reason"] in done.stderr
    assert "backtrace" not in done.stderr


def test_a_device_is_a_number():
    done = command("check", CASE, "--backend=ttnn:first")
    assert done.returncode == 2
    assert "a TT-NN device is a number, as in ttnn:0, not 'first'" in done.stderr


def test_every_placement_passes_or_is_declined(device):
    suites = ["tiles", "shards", "crossed", "shapes", "outputs", "state"]
    results = device.sweep("abs", "relu_bw", "where_bw", "max", suites=suites)
    results.assert_passed()
    passed = " ".join(each.case for each in results.cases if each.status == "pass")
    for words in ("bfp8", "bfp4", "height", "width", "block", "col_major", "shard_shape", "banks"):
        assert words in passed


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("exp dtype=f16", "TT-NN has no f16"),
        ("exp strides=transposed shape=3x4", "does not take strides"),
        ("exp offset=1", "start at an offset"),
        ("exp shape=64x64 shard=height grid=9x1", "only 8x8 cores"),
        ("exp shape=64x64 shard=interleaved banks=3", "banks=12 (DRAM) or banks=64 (L1)"),
        ("exp shape=64x64 y.layout=tile", "another layout: ROW_MAJOR"),
        ("exp y.dtype=bf16", "the backend gives y.dtype=f32"),
        ("mul_bw shape=64x64 db.shard=height", "one memory configuration"),
        ("where cond.dtype=bf16 cond.input=2", "only 0 and 1"),
        ("multigammaln p=3", "p=4 only"),
        ("bias_gelu approximate=tanh", "approximate=none only"),
        ("clamp min=tensor max=2", "cannot mix"),
        ("clamp", "needs a limit"),
        ("all_gather mesh=8", "needs 8 chips, and there are 4"),
        ("all_gather mesh=1x4 cluster_axis=0", "a group of several chips"),
        ("eigh", "has no eigh"),
    ],
)
def test_what_ttnn_cannot_express_is_unsupported(device, case, reason):
    result = device.check(case)
    assert result.status == "unsupported"
    assert reason in result.reason


@pytest.mark.parametrize("dtype", ["f32", "bf16", "bfp8", "bfp4"])
@pytest.mark.parametrize("shard", ["none", "block"])
def test_the_padding_that_a_case_asks_for_is_sent(device, dtype, shard):
    def padding(kind):
        device.sent.clear()
        case = f"abs shape=2x17x50 layout=tile dtype={dtype} shard={shard} padding={kind}"
        device.check(case).assert_passed()
        padded = device.sent[0][0].to_torch_with_padded_shape()
        return torch.cat([padded[:, 17:].flatten(), padded[..., 50:].flatten()])

    assert (padding("zero") == 0).all()
    assert (padding("poison") != 0).all()


def test_the_memory_for_a_result_is_poisoned_first(device):
    """An operator that writes nothing, and is given the memory that was used last."""

    def idle(*_, memory_config):
        last, config = device.sent[-1]
        return [tensor_like(last, ttnn.to_torch(last), config)]

    device.replace("floor_bw", idle)
    result = device.check("floor_bw shape=32x32 layout=tile input=0")
    assert (result.status, result.kind) == ("fail", "unwritten")


def test_data_lost_on_the_way_is_not_blamed_on_the_operator(device):
    def lossy(tensor, _, memory_config):
        values = ttnn.to_torch(tensor).clone()
        values[1, 32:] = 0
        return tensor_like(tensor, values, memory_config)

    device.replace("to_device", lossy)
    result = device.check("floor_bw shape=2x33x65 layout=tile")
    assert result.kind == "error"
    assert "before the call, 65 of 4290 elements of grad changed" in result.reason
    assert "grad[1, 32, 0]" in result.reason


def test_an_input_that_changes_on_the_device_is_reported(device, monkeypatch):
    real_to_torch, spoiled = ttnn.to_torch, []

    def in_place(grad, x, **keywords):
        results = golden("elu_bw", grad, x, **keywords)
        spoiled.append(x)
        return results

    device.replace("elu_bw", in_place)
    monkeypatch.setattr(
        ttnn, "to_torch", lambda t: real_to_torch(t) * (2 if any(t is s for s in spoiled) else 1)
    )
    assert device.check(SHARDED).kind == "input-changed"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda dx, v: tensor_like(dx, v, ttnn.DRAM_MEMORY_CONFIG), "INTERLEAVED"),
        (lambda dx, v: tensor_like(dx, v, dtype=ttnn.float32), "dtype FLOAT32, expected bf16"),
        (lambda dx, v: tensor_like(dx, v, layout=ttnn.ROW_MAJOR_LAYOUT), "layout ROW_MAJOR"),
        (lambda dx, v: tensor_like(dx, v[None]), "shape 1x2x33x65, expected 2x33x65"),
        (lambda dx, v: None, "dx was asked for"),
    ],
)
def test_a_result_of_another_form_is_not_converted(device, spoil, reason):
    def elu_bw(*arguments, **keywords):
        (dx,) = golden("elu_bw", *arguments, **keywords)
        return [spoil(dx, ttnn.to_torch(dx))]

    device.check(SHARDED).assert_passed()
    device.replace("elu_bw", elu_bw)
    result = device.check(SHARDED)
    assert (result.status, result.kind) == ("fail", "shape")
    assert reason in result.reason


def test_a_gradient_is_not_summed_on_the_host(device):
    case = "add_bw shape=4x32x32 b.shape=32x32 layout=tile"
    device.check(case).assert_passed()
    device.replace("add_bw", lambda grad, *_, **__: [grad, grad])
    assert "does not sum this gradient" in device.check(case).reason


def fail_a_real_check(*_, **__):
    one_core = ttnn.create_sharded_memory_config(
        (32, 32), ttnn.CoreGrid(x=1, y=1), ttnn.ShardStrategy.HEIGHT
    )
    ttnn.from_torch(torch.zeros(64, 32), layout=ttnn.TILE_LAYOUT, memory_config=one_core)


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ("acos_bw shape=32x32 dtype=bf16 layout=tile", "fail"),
        ("acos_bw shape=32x32 dtype=bfp8", "unsupported"),
        ("acos_bw shape=32x32 dtype=bf16", "unsupported"),
        ("acos_bw shape=32 dtype=bf16 layout=tile", "unsupported"),
        ("acos_bw shape=32x32 dtype=bf16 layout=tile shard=height", "unsupported"),
        ("acos_bw shape=32x32 dtype=bf16 layout=tile grad.dtype=f32", "unsupported"),
        ("floor_bw shape=32x32 dtype=bf16", "fail"),
        ("add shape=32x32 dtype=bfp4", "fail"),
    ],
)
def test_a_refusal_fails_where_the_docstring_promises_support(device, case, status):
    device.replace(case.split()[0], fail_a_real_check)
    result = device.check(case)
    assert result.status == status
    assert "Number of shards" in result.reason
    assert "backtrace" not in result.reason


@pytest.mark.parametrize(
    ("words", "status"),
    [("Out of Memory: Not enough space to allocate", "unsupported"), ("Timeout", "fail")],
)
def test_only_a_lack_of_memory_excuses_another_error(device, words, status):
    def throw(*_, **__):
        raise RuntimeError(f"TT_THROW @ a.cpp:1: tt::exception\ninfo:\n{words}\nbacktrace:\n --- f")

    device.replace("elu_bw", throw)
    result = device.check(SHARDED)
    assert result.status == status
    assert result.reason.endswith(words)


@pytest.mark.parametrize(("grad", "x"), [("bfp8", "bf16"), ("bf16", "bfp8"), ("f32", "bf16")])
def test_a_gradient_is_judged_in_the_dtype_that_it_comes_in(device, grad, x):
    case = f"elu_bw shape=64x64 layout=tile grad.dtype={grad} x.dtype={x}"
    device.check(case).assert_passed()
    assert device.check(f"{case} dx.dtype=bfp4").status == "unsupported"

    def doubled(*arguments, **keywords):
        (dx,) = golden("elu_bw", *arguments, **keywords)
        return [tensor_like(dx, 2 * ttnn.to_torch(dx))]

    device.replace("elu_bw", doubled)
    assert device.check(case).kind == "value"


def test_nothing_stays_on_the_device_after_a_refusal(device):
    device.replace("elu_bw", fail_a_real_check)
    assert device.check(SHARDED).status == "unsupported"
    assert (len(device.sent), device.held) == (3, {})


def test_memory_that_was_never_freed_is_no_excuse(device):
    def leak(*_, **__):
        device.held["scratch"] = None
        raise RuntimeError("TT_FATAL\ninfo:\nOut of Memory")

    device.replace("elu_bw", leak)
    assert "never freed" in device.check(SHARDED).reason


def test_the_version_says_that_a_device_is_simulated(device, monkeypatch):
    assert open_backend("ttnn", "").version.endswith("+wormhole_b0")
    monkeypatch.setenv("TT_METAL_SIMULATOR", "libttsim.so")
    assert open_backend("ttnn", "").version.endswith("+wormhole_b0.simulated")


def test_all_gather_opens_the_mesh_of_each_case(device):
    cases = [
        f"all_gather shape=2x32x64 dtype=bf16 layout=tile {words}"
        for words in ("mesh=4 dim=2", "mesh=4 cluster_axis=0", "mesh=2x2 cluster_axis=0 dim=1")
    ]
    assert device.sweep(*cases, CASE).counts == {"pass": 4}
    closing = ["close_mesh_device", "DISABLED"]
    assert device.events == [
        *["close_device", "FABRIC_1D", "open (1, 4)", *closing],
        *["FABRIC_1D", "open (2, 2)", *closing],
    ]


def test_an_all_gather_along_the_other_axis_fails(device):
    def crossed(*arguments, cluster_axis, **keywords):
        return device.all_gather(*arguments, cluster_axis=1 - cluster_axis, **keywords)

    device.replace("all_gather", crossed)
    assert device.check("all_gather shape=4x8 mesh=2x2 cluster_axis=0").kind == "value"
