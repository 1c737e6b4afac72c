"""Autograd hears of every write that opsweep makes into a PyTorch tensor."""

import pytest
import torch

import opsweep
from opsweep import ops

WRITES = {
    "out": lambda x: ops.neg(x, out=x),
    "a view": lambda x: ops.neg(x[:1], out=x[:1]),
    "one of several": lambda x: ops.mul_bw(x + 1, x + 1, x + 1, out=(None, x)),
    "a collective": lambda x: ops.all_reduce([x, x + 1], out=[x, x + 2]),
    "a Tensor as out": lambda x: ops.neg(x, out=opsweep.Tensor(x)),
    "copy_from": lambda x: opsweep.Tensor(x).copy_from(-x),
}


@pytest.fixture
def saved():
    """x, and the leaf whose gradient is x."""
    x, leaf = torch.full((2,), 2.0), torch.ones(2, requires_grad=True)
    return x, leaf, (leaf * x).sum()


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_backward_pass_refuses_a_saved_tensor_that_was_written(saved, write):
    x, _, loss = saved
    write(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_read_or_a_refused_call_changes_nothing(saved):
    x, leaf, loss = saved
    ops.neg(x)
    with pytest.raises(opsweep.Error):
        ops.neg(torch.ones(3), out=x)
    loss.backward()
    assert leaf.grad.tolist() == [2, 2]


def test_an_inference_tensor_can_be_written():
    with torch.inference_mode():
        x = torch.ones(2)
        assert ops.neg(x, out=x).tolist() == [-1, -1]
