"""verify(): a kernel, swept from one example."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import opsweep


def rms_norm(x, w, eps=1e-6):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * w


def fused(x, w, eps=1e-6):
    return nn.functional.rms_norm(x.float(), x.shape[-1:], w.float(), eps).to(x.dtype)


def example(dtype=torch.bfloat16):
    torch.manual_seed(0)
    return torch.randn(12, 128, dtype=dtype), torch.ones(128, dtype=dtype)


def verify(kernel, reference=rms_norm, args=None, kwargs=None, **options):
    options.setdefault("isolate", False)
    return opsweep.verify(
        kernel, reference, args or example(), kwargs, raise_exception=False, **options
    )


def test_a_right_kernel_passes_in_workers_and_starts_with_the_example(tmp_path):
    results = opsweep.verify(fused, rms_norm, example(), {"eps": 1e-5}, db=tmp_path / "v.db")
    assert (
        results.cases[0].case == "rms_norm x_dim0=12 x_dim1=128 dtype=bf16 eps=1e-05 input=example"
    )
    assert results.counts["pass"] > 70
    assert "would pass strict too" in repr(results)


def drops_the_tail(x, w):
    squares = x.float().pow(2)[:, : max(x.shape[1] // 32 * 32, 1)]
    return (x * torch.rsqrt(squares.sum(-1, keepdim=True) / x.shape[1] + 1e-6) * w).to(x.dtype)


def assumes_contiguous(x, w):
    return fused(x.as_strided(x.shape, (x.shape[1], 1)), w)


@pytest.mark.parametrize(
    ("kernel", "suite"),
    [
        (drops_the_tail, "shapes"),
        (assumes_contiguous, "strides"),
        (lambda x, w: fused(x, torch.ones_like(w)), "values"),
        (lambda x, w: fused(x, w, eps=1e-5), "values"),
        (lambda x, w: fused(x, w) * (x.float().mean() > -1), "values"),
    ],
)
def test_a_fault_that_the_example_hides_is_found(kernel, suite):
    assert verify(kernel, suites="example")
    assert verify(kernel, suites=suite).failures


def test_a_kernel_that_is_wrong_for_one_tensor_passed_twice_is_found():
    def distance(a, b):
        return (a - b).exp()

    def shortcut(a, b):
        return torch.zeros_like(a) if a is b else distance(a, b)

    args = [torch.randn(5, 7, requires_grad=True) for _ in "ab"]
    cases = ["distance b.alias=a", "distance_bw b.alias=a"]
    assert verify(distance, distance, args, cases=cases).counts == {"pass": 2}
    assert verify(shortcut, distance, args, cases=cases[0]).counts == {"fail": 1}


def test_a_failure_names_the_dimension_and_a_way_to_rerun_it():
    with pytest.raises(AssertionError, match=r"Cause: .* when N % \d+ != 0") as raised:
        opsweep.verify(drops_the_tail, rms_norm, example(), dims=("M,N", "N"), isolate=False)
    case = str(raised.value).rpartition("cases='")[2].removesuffix("')")
    assert len(verify(drops_the_tail, dims=("M,N", "N"), cases=case).failures) == 1


def test_sizes_say_what_the_kernel_supports():
    assert verify(drops_the_tail, sizes="fixed")
    results = verify(drops_the_tail, dims=("M,N", "N"), sizes={"N": [64, 256]}, dtypes=["f16"])
    assert results
    assert {each.case.split()[2] for each in results.cases} == {"N=64", "N=128", "N=256"}
    assert {each.case.split()[3] for each in results.cases} == {"dtype=bf16", "dtype=f16"}


def test_a_size_that_the_reference_refuses_is_no_case():
    def halves(x):
        return x.view(x.shape[0], 2, -1).sum(1)

    results = verify(halves, halves, (torch.randn(6, 64),))
    assert set(results.counts) <= {"pass", "inconclusive"}
    assert any("x_dim1=96" in each.case for each in results.cases)


def test_values_stay_in_the_domain_of_the_reference():
    def strict_log(x, y):
        assert (x > 0).all()
        return x.log() * y

    args = torch.rand(8, 32) + 0.1, torch.rand(8, 32)
    assert verify(strict_log, lambda x, y: x.log() * y, args)
    assert not verify(lambda x, y: x.log() * y.abs(), lambda x, y: x.log() * y, args)


def test_a_write_past_the_result_is_an_overrun():
    def overruns(x):
        y = np.empty_like(x)
        np.lib.stride_tricks.as_strided(y, (y.size + 8,), (y.itemsize,))[:] = 0
        return np.exp(x, out=y)

    results = verify(overruns, torch.exp, (np.ones((4, 8), "f"),), suites="example", isolate=True)
    assert results.kinds == {"overrun": 1}


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        ctx.save_for_backward(x)
        ctx.slope = slope
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.slope * ctx.saved_tensors[0], None


@pytest.mark.parametrize(("slope", "failing"), [(2, set()), (2.01, {"square_bw"})])
def test_gradients_are_checked_where_an_argument_requires_one(slope, failing):
    x = torch.randn(5, 9, requires_grad=True)
    results = verify(lambda x: Square.apply(x, slope), torch.square, (x,), suites="values")
    assert {each.op for each in results.cases} == {"square", "square_bw"}
    assert {each.op for each in results.failures} == failing


def test_a_module_shares_its_parameters_and_has_its_buffers_checked():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8))
    args, kernel = (torch.randn(32, 16),), copy.deepcopy(module)
    assert verify(kernel, module, args, suites="example")
    kernel[1].momentum = 0.2
    assert "running_" in verify(kernel, module, args, suites="example").failures[0].reason


def test_a_module_for_inference_is_not_asked_for_gradients():
    class Inference(nn.Linear):
        def forward(self, x):
            return super().forward(x).detach()

    results = verify(Inference(16, 8), nn.Linear(16, 8), (torch.randn(4, 16),), suites="values")
    assert results
    assert "Gradients were not checked" in results.coverage[0]


def test_a_mutated_argument_is_an_output():
    def accumulate(total, x):
        total.add_(x)

    args = torch.randn(4, 8), torch.randn(4, 8)
    assert verify(accumulate, accumulate, args, suites="values")
    assert "total_out" in verify(lambda total, x: None, accumulate, args).failures[0].reason


def test_indices_stay_in_range_at_every_size():
    def lookup(table, ids):
        return table[ids]

    args = torch.randn(50, 16), torch.randint(50, (9,))
    assert set(verify(lookup, lookup, args).counts) == {"pass"}
    assert not verify(lambda table, ids: table[ids % 64], lookup, args)


def test_a_kernel_may_make_the_cast_that_the_reference_leaves_out():
    assert verify(fused, lambda x, w: rms_norm(x.float(), w.float()), suites="values")


def test_a_masked_block_of_logits_is_tried():
    def in_two_blocks(x):
        parts = x.chunk(2, -1)
        tops = torch.cat([part.amax(-1, True) for part in parts], -1)
        sums = torch.cat([(part - part.amax(-1, True)).exp().sum(-1, True) for part in parts], -1)
        top = tops.amax(-1, True)
        return (x - top).exp() / (sums * (tops - top).exp()).sum(-1, True)

    results = verify(in_two_blocks, lambda x: x.softmax(-1), (torch.randn(8, 64),), suites="values")
    assert [each.case.split()[-1] for each in results.failures] == ["input=masked"]


def test_experiments_keep_to_the_sizes_that_were_given():
    widths = set()

    def wrong_when_wide(x, w):
        widths.add(len(w))
        return fused(x, w) * (1 if len(w) < 200 else 2)

    sizes = {"M": "fixed", "N": [64, 128, 256, 512]}
    assert verify(wrong_when_wide, dims=("M,N", "N"), sizes=sizes).causes
    assert widths == set(sizes["N"])


def test_arithmetic_must_be_declared():
    def tf32(a, b):
        return (a.view(torch.int32) & -8192).view(a.dtype) @ b

    args = torch.randn(16, 64), torch.randn(64, 8)
    failure = verify(tf32, torch.mm, args, suites="example").failures[0]
    assert "right if products are TF32" in failure.reason
    assert verify(tf32, torch.mm, args, suites="values", arithmetic="tf32")


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_recurrent_layer_has_its_own_tf32(layer):
    def cut(x):
        return (x.detach().view(torch.int32) & -8192).view(x.dtype)

    torch.manual_seed(0)
    exact, x = layer(32, 32), torch.randn(4, 3, 32, requires_grad=True)
    tf32 = copy.deepcopy(exact)
    tf32.load_state_dict({name: cut(each) for name, each in exact.state_dict().items()})

    def with_gradient(module, x):
        y = module(x)[0]
        return y, torch.autograd.grad(y.square().sum(), x)[0]

    def status(arithmetic):
        return opsweep.verify_result(
            with_gradient(tf32, x),
            lambda x: with_gradient(exact, x),
            (x,),
            arithmetic=arithmetic,
            raise_exception=False,
        ).status

    assert (status("tf32_rnn"), status("tf32_matmul")) == ("pass", "fail")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": ("M,N",)}, "for each of x, w"),
        ({"dims": ("M,N", "M")}, "axis 0 of w, 'M', is both 12 and 128"),
        ({"dims": ("M", "N")}, "x has 2 axes"),
        ({"dims": ("M,N", "N"), "sizes": {"K": [4]}}, "unknown dimension 'K'"),
        ({"sizes": {"x_dim0": [1.5]}}, "whole numbers"),
        ({"dtypes": [torch.int32]}, "not i32"),
        ({"arithmetic": "tf23"}, "did you mean 'tf32'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(opsweep.Error, match=message):
        verify(fused, **options)
