"""Every batch norm failure of PyTorch and JAX under the standard profile is a real fault.

NumPy confirms the reference in float64, and shows that two passes in float32 come far closer than
the peer. Each cause is then shown by a direct call, with no code of opsweep on the way.
"""

from functools import cache

import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from known_rules import assert_all_known, rules_of
from torch.nn import functional

import opsweep

OPS = ("batch_norm_train", "batch_norm_infer", "batch_norm_bw")
# JAX compiles for each case, and its other suites show no further kind of fault.
SUITES = {"torch": [], "jax": ["values", "range"]}


@cache
def results_of(peer):
    results = opsweep.sweep(
        peer, *OPS, suites=SUITES[peer], jobs=2, max_elements=1 << 21, known=rules_of(peer)
    )
    assert_all_known(results.failures, results.rule_notes, is_partial=bool(SUITES[peer]))
    return results.cases


def two_passes(real, op, operands, eps, momentum=0, mode=None, activation=None, **limits):
    """Every output, computed in the type `real`, and the axes that a statistic covers."""
    axes = (0,) if mode else (0, *range(2, operands["x"].ndim))
    x, grad = (operands.get(name, operands["x"]).astype(real) for name in ("x", "grad"))
    given = {
        k: np.expand_dims(v.astype(real), axes) for k, v in operands.items() if v.ndim < x.ndim
    }
    count = int(np.prod([x.shape[axis] for axis in axes]))

    def total(terms):
        return terms.sum(axes, keepdims=True)

    mean = total(x) / count
    variance = total((x - mean) ** 2) / count
    if op != "batch_norm_train":
        mean = given.get("running_mean", given.get("saved_mean", mean))
        variance = given.get("running_var", variance)
    inv_std = given.get("saved_inv_std", 1 / np.sqrt(variance + eps))
    h = (x - mean) * inv_std
    y = given["scale"] * h + given.get("bias", 0)
    if activation:
        floor, ceiling = limits.get("min_val", 0), limits.get("max_val", np.inf)
        y, grad = y.clip(floor, ceiling), np.where((floor < y) & (y < ceiling), grad, 0)
    dscale, dbias = total(grad * h), total(grad)
    unbiased = variance * count / max(count - 1, 1)
    return axes, {
        "y": y,
        "saved_mean": mean,
        "saved_inv_std": inv_std,
        "new_running_mean": (1 - momentum) * given.get("running_mean", 0) + momentum * mean,
        "new_running_var": (1 - momentum) * given.get("running_var", 0) + momentum * unbiased,
        "dx": given["scale"] * inv_std * (grad - dbias / count - h * dscale / count),
        "dscale": dscale,
        "dbias": dbias,
    }


def inputs_of(result):
    """The operands, attributes and output types of a case, as a backend gets them."""
    names = ("grad", "x", "scale") if result.op == "batch_norm_bw" else ("x", "scale", "bias")
    operands, attributes = {}, {}

    def record(*arrays, **keywords):
        for key, value in (dict(zip(names, arrays, strict=True)) | keywords).items():
            if isinstance(value, np.ndarray):
                operands[key] = value.copy()
            else:
                attributes[key] = value
        raise NotImplementedError

    # Warm-up calls come first, and have other inputs.
    case = " ".join(word for word in result.case.split() if not word.startswith("warmups="))
    opsweep.check(case, {result.op: record}, isolate=False)
    return operands, attributes


def doubt_about(result):
    if not result.worst:
        return f"nothing confirms a failure of the kind {result.kind}"
    worst = result.worst[0]
    operands, attributes = inputs_of(result)
    with np.errstate(all="ignore"):
        axes, wide = two_passes(np.float64, result.op, operands, **attributes)
        _, narrow = two_passes(np.float32, result.op, operands, **attributes)
        truths = wide[worst.output]
        noise = np.abs(narrow[worst.output] - truths).max(axes, keepdims=True)
    is_per_element = worst.output in ("y", "dx")
    truth, noise = (
        np.broadcast_to(each, truths.shape)[worst.index]
        if is_per_element
        else each.squeeze(axes)[worst.index]
        for each in (truths, noise)
    )
    if truth != pytest.approx(worst.expected, rel=1e-7, abs=0, nan_ok=True):
        return f"float64 gives {truth}"
    limits = ml_dtypes.finfo(operands["x" if is_per_element else "scale"].dtype)
    if not np.isfinite(truth):
        return None if np.isfinite(worst.got) else "neither is finite"
    if abs(truth) > float(limits.max) and worst.got == truth * np.inf:
        return "the true result overflows too"
    rounding = abs(truth) * float(limits.eps) / 2 + float(limits.smallest_subnormal)
    # Two passes in float32 overflow too, so a result out of range must be plainly wrong.
    allowed = 0.01 * abs(truth) if result.kind == "range" else 2 * noise
    if abs(worst.got - truth) <= rounding + allowed:
        return "rounding alone could explain it"
    return None


@pytest.mark.parametrize("peer", SUITES)
def test_no_failure_is_a_false_alarm(peer):
    failures = [result for result in results_of(peer) if result.status == "known"]
    assert {result.op for result in failures} == set(OPS)
    doubts = [f"{r.case}: {r.reason}, but {doubt}" for r in failures if (doubt := doubt_about(r))]
    assert doubts == []


@pytest.mark.parametrize("peer", SUITES)
def test_every_operator_passes_many_cases(peer):
    for op in OPS:
        assert sum(r.op == op and r.status == "pass" for r in results_of(peer)) > 30


def failing(peer, op, *words):
    failures = [r for r in results_of(peer) if (r.op, r.status) == (op, "known")]
    return [r for r in failures if set(words) <= set(r.case.split())]


def normalised(x, scale=None):
    scale = torch.ones(x.shape[1], dtype=x.dtype) if scale is None else scale
    return functional.batch_norm(x, None, None, scale, torch.zeros_like(scale), training=True)


def test_jax_takes_the_variance_in_one_pass():
    assert failing("jax", "batch_norm_train", "mean=10000", "std=1")
    x = (1e4 + np.random.default_rng(0).standard_normal((32, 16))).astype(np.float32)
    assert np.abs(np.asarray(jax.nn.standardize(x, 0)).std(0) - 1).max() > 0.5


def test_pytorch_rounds_statistics_to_16_bits():
    found = failing("torch", "batch_norm_train", "dtype=bf16", "input=hard_channels")
    assert any("f32" not in result.case for result in found)
    assert normalised(torch.tensor([[256], [258]]).bfloat16())[0].item() == 0  # Not -1.


def test_pytorch_sums_channels_last_in_sequence_which_only_strict_fails():
    (case,) = (
        result
        for result in results_of("torch")
        if result.case.startswith("batch_norm_train shape=4x2x512x512")
        and "channels_last" in result.case
        and "saved" not in result.case
    )
    assert case.status != "known"
    strict = opsweep.check(case.case, "torch", profile="strict", isolate=False)
    assert strict.kind == "value"
    x = 2 * torch.rand(4, 2, 512, 512, generator=torch.Generator().manual_seed(0))
    first, last = (
        (normalised(each) - normalised(x.double())).abs().max()
        for each in (x, x.contiguous(memory_format=torch.channels_last))
    )
    assert last > 10 * first


def test_pytorch_overflows_where_squares_do():
    assert failing("torch", "batch_norm_train", "input=extreme_channels")
    assert normalised(torch.tensor([[-1e20], [1e20]])).flatten().tolist() == [0, 0]


def gradients(grad, x):
    x, bias = x.detach().requires_grad_(), torch.zeros(x.shape[1], requires_grad=True)
    y = functional.batch_norm(x, None, None, torch.ones(x.shape[1]), bias, training=True)
    return torch.autograd.grad(y, (x, bias), grad)


def test_pytorch_misreads_grad_when_a_dimension_of_size_1_has_an_unusual_stride():
    assert failing("torch", "batch_norm_bw", "shape=3x4x1x5")
    x = torch.arange(60.0).as_strided((3, 4, 1, 5), (20, 1, 1, 4))
    grad = torch.arange(60.0).reshape(3, 4, 1, 5)
    assert not torch.equal(gradients(grad, x)[1], grad.sum((0, 2, 3)))


def test_pytorch_rounds_dbias_to_the_type_of_a_strided_grad():
    assert failing("torch", "batch_norm_bw", "dtype=bf16", "strides=padded")
    grad = torch.ones(257, 2, 2).bfloat16()[..., :1]
    assert gradients(grad, grad)[1].tolist() == [256, 256]


def test_pytorch_ignores_the_strides_of_parameters_in_channels_last_backward():
    assert failing("torch", "batch_norm_bw", "param.strides=stepped", "strides=channels_last")
    x = torch.arange(24.0).reshape(2, 2, 3, 2).permute(0, 3, 1, 2)
    stepped = torch.tensor([1.0, 9, 2, 9])[::2]
    dense, strided = (
        torch.ops.aten.native_batch_norm_backward(x, x, p, None, None, p, p, True, 0, [True] * 3)[0]
        for p in (stepped.contiguous(), stepped)
    )
    assert not torch.allclose(dense, strided)
