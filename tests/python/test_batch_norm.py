"""Batch norm's optional tensors and outputs, in opsweep.ops and in Python backends."""

import ml_dtypes
import numpy as np
import pytest

import opsweep
from opsweep import ops

PLAIN_FILE = """
def _normalised(x, eps):
    x = x.astype(np.float64)
    axes = (0, *range(2, x.ndim))
    inv_std = 1 / np.sqrt(x.var(axes, keepdims=True) + eps)
    return (x - x.mean(axes, keepdims=True)) * inv_std, inv_std, axes

def batch_norm_train(x, scale, bias, *, eps):
    h, _, axes = _normalised(x, eps)
    return ((h * np.expand_dims(scale, axes) + np.expand_dims(bias, axes)).astype(x.dtype),)

def batch_norm_bw(grad, x, scale, *, eps):
    h, inv_std, axes = _normalised(x, eps)
    grad = grad.astype(np.float64)
    centred = grad - grad.mean(axes, keepdims=True) - h * (grad * h).mean(axes, keepdims=True)
    dx = (np.expand_dims(scale, axes) * inv_std * centred).astype(x.dtype)
    return dx, (grad * h).sum(axes).astype(scale.dtype), grad.sum(axes).astype(scale.dtype)
"""
SUITES = ["options", "values", "range", "strides", "activations"]
ONE, ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


def check(function, keys="", op="batch_norm_train"):
    return opsweep.check(f"{op} {keys}", {op: function}, isolate=False)


def test_a_plain_file_passes_the_plain_cases_and_declines_the_rest(backend_file):
    results = opsweep.sweep(backend_file(PLAIN_FILE), "batch_norm_*", suites=SUITES, isolate=False)
    results.assert_passed()
    passed = [each.case for each in results.cases if each.status == "pass"]
    for op in ("batch_norm_train", "batch_norm_bw"):
        own = " ".join(case for case in passed if case.startswith(op))
        for word in ("hard_channels", "extreme_channels", "non_finite", "flipped", "bf16"):
            assert word in own
        for word in ("saved=", "running=", "mode=", "activation="):
            assert word not in own


def test_a_plain_one_pass_kernel_is_caught(backend_file):
    one_pass = (
        "(f := np.float32)((x * x).mean(axes, keepdims=True)) - f(x.mean(axes, keepdims=True))**2"
    )
    path = backend_file(PLAIN_FILE.replace("x.var(axes, keepdims=True)", one_pass))
    results = opsweep.sweep(path, "batch_norm_train", suites=["values"], isolate=False)
    assert "value" in results.kinds


def test_y_may_come_back_alone_unless_the_case_wants_more():
    def only_y(x, scale, bias, **keywords):
        return ops.batch_norm_train(x, scale, bias, **keywords)[0]

    assert check(only_y, "activation=relu mode=per_activation")
    for keys, output in ("saved=yes", "saved_mean"), ("running=yes", "new_running_mean"):
        result = check(only_y, keys)
        assert (result.status, result.reason) == (
            "unsupported",
            f"batch_norm_train does not return {output}",
        )
    assert check(lambda x, scale, bias, eps: None).kind == "shape"


def test_only_the_cases_own_keywords_are_passed():
    seen = []

    def spy(x, scale, bias, **keywords):
        seen.append(sorted(keywords))
        return ops.batch_norm_train(x, scale, bias, **keywords)

    assert check(spy, "saved=yes")
    assert check(spy, "running=yes activation=clip")
    fused = ["activation", "eps", "max_val", "momentum", "running_mean", "running_var"]
    assert (seen[0], seen[-1]) == (["eps"], fused)


def test_a_case_that_lacks_a_required_keyword_is_unsupported():
    def infer(x, scale, bias, running_mean, running_var, *, eps):
        return ops.batch_norm_infer(
            x, scale, bias, running_mean=running_mean, running_var=running_var, eps=eps
        )

    assert check(infer, "running=yes", "batch_norm_infer")
    assert check(infer, "", "batch_norm_infer").reason == "batch_norm_infer requires running_mean"


@pytest.mark.parametrize("op", ["batch_norm_train", "batch_norm_infer", "batch_norm_bw"])
def test_the_native_functions_pass_as_a_backend(op):
    suites = ["options", "dtypes", "activations"]
    results = opsweep.sweep(getattr(ops, op), suites=suites, profile="strict", isolate=False)
    assert {each.status for each in results.cases} == {"pass"}, results


def test_training_returns_y_then_the_statistics():
    x = np.array([[1], [5]], np.float32)
    y, mean, inv_std = ops.batch_norm_train(x, ONE, ZERO, eps=0)
    assert (y.tolist(), mean[0], inv_std[0]) == ([[-1], [1]], 3, 0.5)
    *_, new_mean, new_var = ops.batch_norm_train(
        x, ONE, ZERO, running_mean=ONE, running_var=ZERO, momentum=0.25
    )
    assert (new_mean[0], new_var[0], ONE[0], ZERO[0]) == (1.5, 2, 1, 0)
    _, dscale, dbias = ops.batch_norm_bw(x, x, ONE, saved_mean=mean, saved_inv_std=inv_std)
    assert (dscale[0], dbias[0]) == (4, 6)


def test_half_of_a_pair_of_statistics_is_refused():
    with pytest.raises(opsweep.Error, match="running_var is missing"):
        ops.batch_norm_infer(np.ones((2, 1), np.float32), ONE, ZERO, running_mean=ONE)


def test_statistics_are_not_rounded_to_16_bits():
    x, scale, bias = (np.array(v, ml_dtypes.bfloat16) for v in ([[256], [258]], [1], [0]))
    assert ops.batch_norm_train(x, scale, bias)[0].ravel().tolist() == [-1, 1]
