"""Experiments on the operators that verify() traces."""

import pytest
import torch

import opsweep


def matmul(a, b):
    return a @ b


def drops_the_tail(a, b):
    whole = a.shape[1] // 16 * 16
    return a[:, :whole] @ b[:whole]


def has_one_block(a, b):
    return a[:, :600] @ b[:600]


def has_a_short_grid(a, b):
    y = (a @ b).contiguous()
    y.view(-1)[8192:] = 0
    return y


def verify(kernel, **options):
    example = torch.randn(16, 96), torch.randn(96, 24)
    return opsweep.verify(
        kernel,
        matmul,
        example,
        dims=("M,K", "K,N"),
        raise_exception=False,
        isolate=False,
        **options,
    )


@pytest.mark.parametrize(
    ("kernel", "trigger"),
    [
        (drops_the_tail, "K % 16 != 0"),
        (has_one_block, "K > 600"),
        (has_a_short_grid, "y.elements > 8192"),
    ],
)
def test_the_trigger_is_confirmed(kernel, trigger):
    assert [(each.when, each.confirmed) for each in verify(kernel).causes] == [(trigger, True)]


def test_fixed_sizes_stay_fixed():
    shapes = set()

    def doubles(a, b):
        shapes.add((*a.shape, *b.shape))
        return 2 * a @ b

    assert verify(doubles, sizes="fixed").causes[0].fit == "exact"
    assert shapes == {(16, 96, 96, 24)}


def test_a_result_may_be_wider_than_its_input():
    def widened(x):
        return x.double().exp()

    results = opsweep.verify(
        lambda x: 2 * widened(x),
        widened,
        (torch.randn(8, 33),),
        raise_exception=False,
        isolate=False,
    )
    assert "value" in results.kinds
    assert "error" not in results.kinds
