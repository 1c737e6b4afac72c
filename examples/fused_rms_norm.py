"""Checks two fused RMSNorm kernels against their PyTorch reference. The second has a mistake.

python examples/fused_rms_norm.py
"""

import torch
from torch import Tensor

import opsweep

BLOCK = 64


def rms_norm(x: Tensor, w: Tensor) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w


def fused(x: Tensor, w: Tensor, columns: int) -> Tensor:
    squares = x[:, :columns].float().pow(2).sum(-1, keepdim=True)
    return (x * torch.rsqrt(squares / x.shape[1] + 1e-6) * w).to(x.dtype)


def right(x: Tensor, w: Tensor) -> Tensor:
    return fused(x, w, x.shape[1])


def wrong(x: Tensor, w: Tensor) -> Tensor:
    """Its loop over blocks rounds down, and so leaves a last partial block out of the sum."""
    return fused(x, w, x.shape[1] // BLOCK * BLOCK)


if __name__ == "__main__":
    example = torch.randn(32, 512, dtype=torch.bfloat16), torch.ones(512, dtype=torch.bfloat16)
    print("right:", opsweep.verify(right, rms_norm, example, dims=("M,N", "N")))
    results = opsweep.verify(wrong, rms_norm, example, dims=("M,N", "N"), raise_exception=False)
    print("wrong:", results)
    assert results.failures
