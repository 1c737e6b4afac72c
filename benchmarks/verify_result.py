"""Times `verify_result` on a passing kernel, over PyTorch's float64 reference plus assert_close.

Both run in one process on the same threads, in turns, and each figure is a median. The script that
stands for PyTorch widens the inputs, calls the reference, rounds its result and compares.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import opsweep

Function = Callable[..., Any]


def softmax(x: Any) -> Any:
    return x.softmax(-1)


def rms_norm(x: Any, w: Any) -> Any:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w


def attention(q: Any, k: Any, v: Any) -> Any:
    return functional.scaled_dot_product_attention(q, k, v)


PROBLEMS: list[tuple[Function, list[tuple[int, ...]]]] = [
    (softmax, [(64, 1000)]),
    (softmax, [(4096, 4096)]),
    (softmax, [(200, 50257)]),
    (rms_norm, [(64, 1000), (1000,)]),
    (rms_norm, [(4096, 4096), (4096,)]),
    (torch.matmul, [(128, 128), (128, 128)]),
    (torch.matmul, [(2048, 2048), (2048, 2048)]),
    (torch.matmul, [(333, 4096), (4096, 1500)]),
    (attention, [(1, 4, 128, 64)] * 3),
    (attention, [(2, 8, 1024, 64)] * 3),
    (attention, [(1, 4, 2000, 128)] * 3),
    (functional.conv2d, [(8, 64, 56, 56), (64, 64, 3, 3)]),
]


def by_hand(result: Any, reference: Function, args: Sequence[Any]) -> None:
    expected = reference(*(each.double() for each in args)).to(result.dtype)
    # Tolerances that a right kernel passes, since a failure's message takes longer.
    torch.testing.assert_close(result, expected, rtol=0.05, atol=0.05)


def median_seconds(actions: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    samples: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, own in zip(actions, samples, strict=True):
            start = time.perf_counter()
            action()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in samples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="the references whose names contain this")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    opsweep.set_thread_count(options.threads)
    print("| Reference | Shapes | dtype | PyTorch, ms | opsweep, ms | Ratio |")
    print("|---|---|---|---|---|---|")
    for reference, shapes in PROBLEMS:
        for dtype in (torch.float32, torch.bfloat16) if options.only in reference.__name__ else ():
            args = [torch.randn(shape).to(dtype) for shape in shapes]
            result = reference(*(each.float() for each in args)).to(dtype)
            checks = [partial(f, result, reference, args) for f in (by_hand, opsweep.verify_result)]
            theirs, ours = median_seconds(checks, options.rounds)
            sizes = ", ".join(dict.fromkeys("x".join(map(str, shape)) for shape in shapes))
            cells = reference.__name__, sizes, str(dtype).removeprefix("torch.")
            figures = f"{1e3 * theirs:.1f}", f"{1e3 * ours:.1f}", f"{ours / theirs:.2f}"
            print("|", " | ".join((*cells, *figures)), "|", flush=True)


if __name__ == "__main__":
    main()
