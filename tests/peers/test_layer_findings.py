"""The layers' sweeps find only known faults in PyTorch and JAX, and those show without opsweep.

test_graph_set.py shows the sums in 16 bits that traced references meet too.
"""

from collections import Counter

import pytest
import torch
from known_rules import rules_of
from torch.nn import functional as nn

import opsweep
from opsweep import _core
from opsweep._backends.torch_layers import FUNCTIONS

LAYERS = [op for name in FUNCTIONS for op in (name, f"{name}_bw") if op in _core.signatures()]


def sweep(peer, *targets, **options):
    results = opsweep.sweep(peer, *targets, known=rules_of(peer), experiments=0, **options)
    assert [f"{each.case}: {each.reason}" for each in results.failures] == []
    return Counter((each.op, each.status) for each in results.cases)


def test_pytorch():
    counts = sweep("torch", *LAYERS, suites=["values", "modes", "long_sums"], max_elements=20_000)
    counts += sweep("torch", "attention", suites="pairs", max_elements=20_000)
    assert [op for op in LAYERS if counts[op, "pass"] < 5] == []
    assert all(counts[op, "known"] for op in ("attention", "layer_norm_bw", "embedding_bw", "prod"))


def test_jax():
    """It compiles each shape anew, so most layers get one."""
    counts = sweep("jax", *(f"{op} dtype=bf16" for op in LAYERS))
    assert [op for op in LAYERS if counts[op, "pass"] + counts[op, "known"] != 1] == []
    assert counts["cumsum", "known"] == 1


def test_torch_compile():
    cases = [
        "softmax_bw shape=5x37",
        "layer_norm dtype=bf16",
        "attention causal=yes",
        "conv2d bias=yes",
    ]
    opsweep.sweep("torch-compile", *cases).assert_passed()


def test_pytorchs_attention_drops_a_nan_query():
    ones = torch.ones(1, 1, 2, 16)
    assert nn.scaled_dot_product_attention(ones * torch.nan, ones, ones).eq(0).all()


def test_pytorch_multiplies_in_16_bits():
    x = torch.tensor([1.0078125, 0.9921875] * 2048)
    assert x.bfloat16().prod() < 0.9 * x.prod()


def test_pytorchs_group_norm_cancels_with_channels_last():
    x = torch.tensor([1000.1, 999.9] * 4096).reshape(1, 2, 64, 64)
    assert nn.group_norm(x, 1).max() == pytest.approx(1, abs=0.01)
    y = nn.group_norm(x.contiguous(memory_format=torch.channels_last), 1)
    assert y.max() != pytest.approx(1, abs=0.5)


def test_pytorchs_mean_loss_overflows_f16():
    logits = torch.tensor([[0.0, 20.0]] * 4096).half()
    assert nn.cross_entropy(logits, torch.zeros(4096, dtype=torch.long)).isinf()


def test_pytorch_rounds_the_sum_of_each_thread():
    x = torch.ones(1 << 17, dtype=torch.bfloat16)
    x[1 << 16 :], x[0] = -1, 2
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    total = x.sum()
    torch.set_num_threads(threads)
    assert (total, x.float().sum()) == (0, 1)


def test_pytorch_rounds_the_gradient_of_v_after_each_block_of_queries():
    def dv(dtype):
        q, v = torch.zeros(1, 1, 2048, 16, dtype=dtype), torch.ones(1, 1, 1, 16, dtype=dtype)
        grad = torch.zeros_like(q)
        grad[0, 0, 0], grad[0, 0, 1024], grad[0, 0, -1] = 512, 1, -512
        y = nn.scaled_dot_product_attention(q, v, v.requires_grad_().clone())
        return torch.autograd.grad(y, v, grad)[0].max()

    assert (dv(torch.bfloat16), dv(torch.float32)) == (0, 1)
