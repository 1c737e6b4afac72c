"""A right and a wrong flash attention in Triton: see docs/guides/triton.md.

TRITON_INTERPRET=1 python examples/triton_attention.py
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

import opsweep


@triton.jit  # type: ignore[untyped-decorator]
def attention_kernel(
    q_ptr: tl.tensor,
    k_ptr: tl.tensor,
    v_ptr: tl.tensor,
    y_ptr: tl.tensor,
    L: int,
    S: int,
    scale: float,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
    WRONG: tl.constexpr,
) -> None:
    head = tl.program_id(0).to(tl.int64)
    rows = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
    d = tl.arange(0, D)[None, :]
    q = tl.load(q_ptr + (head * L + rows) * D + d, mask=rows < L, other=0.0)
    largest = tl.full((BLOCK,), -float("inf"), tl.float32)
    weight = tl.zeros((BLOCK,), tl.float32)
    total = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, S, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        at = (head * S + keys[:, None]) * D + d
        k = tl.load(k_ptr + at, mask=keys[:, None] < S, other=0.0)
        v = tl.load(v_ptr + at, mask=keys[:, None] < S, other=0.0)
        scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
        scores = tl.where(keys[None, :] < S, scores, -float("inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        p = tl.exp(scores - new_largest[:, None])
        # What earlier blocks added is relative to their maximum. The wrong kernel leaves it so.
        rescale = tl.exp(largest - new_largest)
        if not WRONG:
            total *= rescale[:, None]
        total = tl.dot(p.to(v.dtype), v, total, input_precision="ieee")
        weight = weight * rescale + tl.sum(p, 1)
        largest = new_largest
    y = total / tl.where(weight > 0, weight, 1.0)[:, None]
    tl.store(y_ptr + (head * L + rows) * D + d, y, mask=rows < L)


def attention(q: Tensor, k: Tensor, v: Tensor, wrong: bool = False) -> Tensor:
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    (heads, L, D), S = q.shape, k.shape[1]
    y = torch.empty_like(q)
    if y.numel() > 0:
        attention_kernel[heads, triton.cdiv(L, 32)](q, k, v, y, L, S, D**-0.5, D, 32, wrong)
    return y


def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    args = [torch.randn(1, length, 16, device=device).half() for length in (8, 24, 24)]
    check = partial(
        opsweep.verify,
        dims=["H,L,D", "H,S,D", "H,S,D"],
        sizes={"D": [16, 32]},
        suites=["values", "shapes"],
        max_elements=2048,
    )
    print(check(attention, reference, args))
    wrong = check(partial(attention, wrong=True), reference, args, raise_exception=False)
    print(wrong)
    assert wrong.failures
