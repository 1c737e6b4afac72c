"""Times batch norm over ResNet-50's shapes in opsweep, PyTorch and oneDNN, and prints Markdown.

    python benchmarks/batch_norm.py build/batch_norm_calls.so

docs/operators/batch-norm.md describes the method.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import math
import re
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from figures import Figure, save

BATCH = 32
# The channels and the side of the plane, for each distinct batch norm layer.
SHAPES = [
    *[(64, 112), (64, 56), (128, 56), (256, 56)],
    *[(128, 28), (256, 28), (512, 28)],
    *[(256, 14), (512, 14), (1024, 14)],
    *[(512, 7), (2048, 7)],
]
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
LIBRARIES = ("opsweep", "PyTorch", "oneDNN")
EPS = 1e-5
CALLS_PER_TURN = 3
POINTERS = ("x", "grad", "out", "scale", "bias", "mean", "spread", "dscale", "dbias")


class Workload(ctypes.Structure):
    _fields_ = (
        ("shape", ctypes.c_int64 * 4),
        ("strides", ctypes.c_int64 * 4),
        ("is_bf16", ctypes.c_bool),
        ("is_backward", ctypes.c_bool),
        ("eps", ctypes.c_float),
        *((name, ctypes.c_void_p) for name in POINTERS),
    )


@dataclass(frozen=True)
class Case:
    direction: str
    layout: str
    dtype: str
    channels: int
    side: int

    @property
    def group(self) -> str:
        return f"{self.direction} {self.layout} {self.dtype}"

    def __str__(self) -> str:
        return f"{self.group} {self.channels}x{self.side}x{self.side}"


class Contest:
    """One case's operands, which the libraries share, and a call of each library on them."""

    def __init__(self, case: Case, native: ctypes.CDLL) -> None:
        torch.manual_seed(0)
        self.case = case
        self.is_backward = case.direction == "backward"
        self.x = self._data(torch.randn(case.channels, 1, 1))
        self.grad = self._data(0.25)
        self.out = torch.empty_like(self.x)
        self.scale = torch.rand(case.channels) + 0.5
        self.bias = torch.randn(case.channels)
        self.dscale, self.dbias = torch.empty(2, case.channels)
        self.variance, self.mean = torch.var_mean(self.x.float(), (0, 2, 3), correction=0)
        self.inv_std = (self.variance + EPS).rsqrt()

        native.prepare_opsweep(ctypes.byref(self._workload(self.inv_std)))
        self.onednn_kernel = native.prepare_onednn(ctypes.byref(self._workload(self.variance)))
        self.calls: dict[str, Callable[[], Any]] = {
            "opsweep": native.run_opsweep,
            "PyTorch": self._torch_backward if self.is_backward else self._torch_forward,
        }
        if self.onednn_kernel:  # it has none for bf16 without AVX-512
            self.calls["oneDNN"] = native.run_onednn

    def _data(self, mean: Any) -> Any:
        values = torch.randn(BATCH, self.case.channels, self.case.side, self.case.side) + mean
        return values.to(DTYPES[self.case.dtype], memory_format=LAYOUTS[self.case.layout])

    def _workload(self, spread: Any) -> Workload:
        tensors = vars(self) | {"spread": spread}
        return Workload(
            tuple(self.x.shape),
            self.x.stride(),
            self.case.dtype == "bf16",
            self.is_backward,
            EPS,
            *(tensors[name].data_ptr() for name in POINTERS),
        )

    def _torch_forward(self) -> Any:
        inputs = (self.x, self.scale, self.bias, None, None, True, 0.1, EPS)
        return torch.native_batch_norm(*inputs, out=(self.out, self.mean, self.inv_std))[:1]

    # Its out= form computes into a new tensor and then copies, so this one is the faster.
    def _torch_backward(self) -> Any:
        inputs = (self.grad, self.x, self.scale, None, None, self.mean, self.inv_std, True, EPS)
        return torch.ops.aten.native_batch_norm_backward.default(*inputs, [True] * 3)

    def _true_results(self, channels: slice) -> Sequence[Any]:
        x, scale, bias = (
            each.double().requires_grad_()
            for each in (self.x[:, channels], self.scale[channels], self.bias[channels])
        )
        y = torch.nn.functional.batch_norm(x, None, None, scale, bias, training=True, eps=EPS)
        if not self.is_backward:
            return [y.detach()]
        return list(torch.autograd.grad(y, (x, scale, bias), self.grad[:, channels].double()))

    def verify(self) -> None:
        """Compares every seventh channel with float64, loosely enough for the peers' long sums."""
        channels = slice(None, None, 7)
        truths = self._true_results(channels)
        tolerance = 1e-2 if self.case.dtype == "bf16" else 2e-3
        for library, call in self.calls.items():
            own = [each.fill_(torch.nan) for each in (self.out, self.dscale, self.dbias)]
            for result, truth in zip(call() or own, truths, strict=False):
                got = result[:, channels] if result.ndim > 1 else result[channels]
                error = float((got - truth).abs().max() / truth.abs().max())
                if not error <= tolerance:
                    raise SystemExit(f"{self.case}: {library} is off by {error:.2g}")

    def measure(self, rounds: int) -> dict[str, float]:
        """The median seconds of a call. Calls in which a page was mapped do not count."""
        libraries = list(self.calls)
        samples: dict[str, list[float]] = {library: [] for library in libraries}
        for turn in range(rounds):
            first = turn % len(libraries)
            for library in libraries[first:] + libraries[:first]:
                call = self.calls[library]
                call()  # so that no library inherits the caches as another left them
                for _ in range(CALLS_PER_TURN):
                    faults = page_faults()
                    start = time.perf_counter()
                    call()
                    seconds = time.perf_counter() - start
                    if page_faults() == faults:
                        samples[library].append(seconds)
        return {library: statistics.median(each) for library, each in samples.items()}


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def keep_freed_memory_mapped() -> None:
    """Otherwise a library that allocates its result would pay for fresh pages in every call."""
    trim_threshold, mmap_max = -1, -4  # from glibc's malloc.h
    libc = ctypes.CDLL(None)
    if not (libc.mallopt(trim_threshold, -1) and libc.mallopt(mmap_max, 0)):
        raise SystemExit("mallopt failed; this benchmark needs glibc")


def load_native(path: Path, threads: int) -> ctypes.CDLL:
    native = ctypes.CDLL(str(path.resolve()))
    native.prepare_onednn.restype = ctypes.c_char_p
    native.run_opsweep.restype = native.run_onednn.restype = None
    native.set_opsweep_threads(threads)
    torch.set_num_threads(threads)  # oneDNN follows, through the OpenMP runtime that they share
    maps = Path("/proc/self/maps").read_text()
    runtimes = set(re.findall(r"\S*/lib[gi]?omp[^/\s]*$", maps, re.MULTILINE))
    if len(runtimes) != 1:
        raise SystemExit(f"idle threads of these OpenMP runtimes would compete: {runtimes}")
    return native


def print_summary(speedups: dict[Case, float]) -> None:
    print("\n| cases | geometric mean | least | greatest |\n|---|--:|--:|--:|")
    for group in [*dict.fromkeys(case.group for case in speedups), "all"]:
        ratios = [ratio for case, ratio in speedups.items() if group in (case.group, "all")]
        mean = statistics.geometric_mean(ratios)
        print(f"| {group} | {mean:.2f} | {min(ratios):.2f} | {max(ratios):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", type=Path, help="batch_norm_calls.so, from the build folder")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9, help="turns that each library gets")
    parser.add_argument("--only", default="", metavar="REGEX", help="such as 'NHWC bf16'")
    parser.add_argument("--figures", type=Path, help="save the ratios here, for performance.py")
    options = parser.parse_args()
    cases = [
        Case(direction, layout, dtype, *shape)
        for direction, layout, dtype, shape in itertools.product(
            ("forward", "backward"), LAYOUTS, DTYPES, SHAPES
        )
    ]
    cases = [case for case in cases if re.search(options.only, str(case))]
    if not cases:
        parser.error(f"no case matches '{options.only}'")

    keep_freed_memory_mapped()
    native = load_native(options.library, options.threads)
    print(f"| case | {' ms | '.join(LIBRARIES)} ms | speed-up | oneDNN's kernel |")
    print("|---|--:|--:|--:|--:|---|")
    speedups = {}
    for case in cases:
        contest = Contest(case, native)
        contest.verify()
        seconds = {"oneDNN": math.inf} | contest.measure(options.rounds)
        speedups[case] = min(seconds["PyTorch"], seconds["oneDNN"]) / seconds["opsweep"]
        times = " | ".join(f"{seconds[library] * 1e3:.3f}" for library in LIBRARIES)
        kernel = (contest.onednn_kernel or b"none").decode()
        print(f"| {case} | {times} | {speedups[case]:.2f} | {kernel} |", flush=True)
    print_summary(speedups)
    ratios = {str(case): ratio for case, ratio in speedups.items()}
    save([Figure("Batch norm: over PyTorch and oneDNN", ratios, 1.3, 1)], options.figures)


if __name__ == "__main__":
    main()
