"""A right and a wrong softmax in Triton: see docs/guides/triton.md.

TRITON_INTERPRET=1 python examples/triton_softmax.py
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

import opsweep


@triton.jit  # type: ignore[untyped-decorator]
def softmax_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, N: int, BLOCK: tl.constexpr, WRONG: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64) * N
    columns = tl.arange(0, BLOCK)
    # The lanes past the row's end must add nothing to the sum, and exp(0) is not nothing.
    fill = 0.0 if WRONG else -float("inf")
    x = tl.load(x_ptr + row + columns, mask=columns < N, other=fill).to(tl.float32)
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(y_ptr + row + columns, weights / tl.sum(weights, 0), mask=columns < N)


def softmax(x: Tensor, wrong: bool = False) -> Tensor:
    x = x.contiguous()
    y = torch.empty_like(x)
    rows, width = x.shape
    if y.numel() > 0:
        softmax_kernel[(rows,)](x, y, width, triton.next_power_of_2(width), wrong)
    return y


def reference(x: Tensor) -> Tensor:
    return x.softmax(-1)


if __name__ == "__main__":
    x = torch.randn(4, 64, device="cuda" if torch.cuda.is_available() else "cpu")
    check = partial(opsweep.verify, dims=["M,N"], dtypes=["f16", "bf16"], max_elements=1024)
    print(check(softmax, reference, (x,)))
    wrong = check(partial(softmax, wrong=True), reference, (x,), raise_exception=False)
    print(wrong)
    assert wrong.failures
