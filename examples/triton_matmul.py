"""A right and a wrong autotuned matmul in Triton: see docs/guides/triton.md.

TRITON_INTERPRET=1 python examples/triton_matmul.py
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

import opsweep

CONFIGS = [triton.Config({"BLOCK_K": size}) for size in (32, 64)]


@triton.autotune(CONFIGS, key=["M", "N", "K"])  # type: ignore[untyped-decorator]
@triton.jit  # type: ignore[untyped-decorator]
def matmul_kernel(
    a_ptr: tl.tensor,
    b_ptr: tl.tensor,
    c_ptr: tl.tensor,
    M: int,
    N: int,
    K: int,
    BLOCK: tl.constexpr,
    WRONG: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    m = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[None, :]
    # The wrong kernel masks nothing if 32 divides K, though its blocks may have 64.
    end = K
    if WRONG and K % 32 == 0:
        end = tl.cdiv(K, BLOCK_K) * BLOCK_K
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K).to(tl.int64)
        a = tl.load(a_ptr + m * K + k[None, :], mask=(m < M) & (k[None, :] < end), other=0.0)
        b = tl.load(b_ptr + k[:, None] * N + n, mask=(k[:, None] < end) & (n < N), other=0.0)
        total = tl.dot(a, b, total, input_precision="ieee")
    tl.store(c_ptr + m * N + n, total, mask=(m < M) & (n < N))


def matmul(a: Tensor, b: Tensor, wrong: bool = False) -> Tensor:
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)
    if c.numel() > 0:
        grid = triton.cdiv(M, 64), triton.cdiv(N, 64)
        matmul_kernel[grid](a.contiguous(), b.contiguous(), c, M, N, K, 64, wrong)
    return c


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    args = torch.randn(8, 64, device=device).half(), torch.randn(64, 16, device=device).half()
    check = partial(opsweep.verify, dims=["M,K", "K,N"], suites="shapes", max_elements=2048)
    print(check(matmul, torch.matmul, args))
    wrong = check(partial(matmul, wrong=True), torch.matmul, args, raise_exception=False)
    print(wrong)
    assert wrong.failures
