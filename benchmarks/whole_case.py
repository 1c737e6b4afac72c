"""Times whole cases (fill, kernel, reference, judge) against the usual PyTorch and NumPy script.

Both sides run the same row-major cases, in turns, pinned to one core. opsweep's processor
time is that of the whole command, with its start, its worker and its database. The script's
leaves out the import of PyTorch, and neither side gives freed memory back to the system.
"""

import argparse
import ctypes
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from figures import Figure, save

CASES = 400
ROUNDS = 3
DTYPES = {"bf16": (torch.bfloat16, 10), "f32": (torch.float32, 5)}
"""Each with its target."""
FORWARDS: dict[str, Callable[[torch.Tensor, float], torch.Tensor]] = {
    "elu_bw": torch.nn.functional.elu,
    "celu_bw": torch.nn.functional.celu,
    "floor_bw": lambda x, _: torch.floor(x),
    "round_bw": lambda x, _: torch.round(x),
}


class Case(NamedTuple):
    op: str
    dtype: str
    height: int
    width: int
    alpha: float
    seed: int

    def line(self) -> str:
        alpha = f"alpha={self.alpha}" if "elu" in self.op else ""
        shape = f"shape={self.height}x{self.width}"
        return f"{self.op} {shape} dtype={self.dtype} {alpha} low=-100 high=100 seed={self.seed}"


def make_cases(op: str, dtype: str) -> list[Case]:
    dice = random.Random(0)
    widths = [dice.randrange(64, 2048) for _ in range(CASES)]
    return [
        Case(op, dtype, 250_000 // width, width, round(dice.uniform(0.01, 10), 2), seed)
        for seed, width in enumerate(widths)
    ]


def keep_freed_memory() -> None:
    """Spares the script the page faults that opsweep's reused buffers do not have either."""
    trim_threshold, mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1 << 30)
    libc.mallopt(mmap_threshold, 32 << 20)


def run_script(cases: list[Case]) -> None:
    """The gradient is both sides of the correlation, so the script runs no second kernel."""
    for case in cases:
        torch.manual_seed(case.seed)
        shape = (case.height, case.width)
        grad = torch.empty(shape).uniform_(-100, 100).to(DTYPES[case.dtype][0])
        x = torch.empty(shape).uniform_(-100, 100).to(DTYPES[case.dtype][0]).requires_grad_()
        (dx,) = torch.autograd.grad(FORWARDS[case.op](x, case.alpha), x, grad)
        golden, result = dx.float().numpy().ravel(), dx.float().numpy().ravel()
        with np.errstate(invalid="ignore"):
            if np.corrcoef(golden, result)[0, 1] < 0.999:
                raise SystemExit(f"the script failed {case.line()}")


def run_opsweep(command: str, cases: list[Case]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["run", *(case.line() for case in cases), "--profile=strict", "--format=json"]
        done = subprocess.run(
            [command, *arguments, f"--db={folder}/results.db"], capture_output=True, check=True
        )
    if [json.loads(line)["status"] for line in done.stdout.splitlines()] != ["pass"] * len(cases):
        raise SystemExit("opsweep did not pass every case")


def processor_ns() -> float:
    """User and system time of this process and of its finished descendants."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return 1e9 * sum(usage.ru_utime + usage.ru_stime for usage in usages)


def compare(command: str, cases: list[Case]) -> float:
    elements = sum(case.height * case.width for case in cases)
    script, ours = [], []
    for _ in range(ROUNDS):
        start = processor_ns()
        run_script(cases)
        middle = processor_ns()
        run_opsweep(command, cases)
        script.append((middle - start) / elements)
        ours.append((processor_ns() - middle) / elements)
    slow, fast = statistics.median(script), statistics.median(ours)
    print(f"{cases[0].op:9} {cases[0].dtype:4} {slow:8.2f} {fast:8.2f} {slow / fast:6.1f}")
    return slow / fast


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="?", default="build/opsweep")
    parser.add_argument(
        "--default-malloc", action="store_true", help="let the script return memory, as it would"
    )
    parser.add_argument("--figures", type=Path, help="save the ratios here, for performance.py")
    options = parser.parse_args()
    if len(cores := os.sched_getaffinity(0)) > 1:
        # Libraries size their thread pools as they load, so start again on the one core.
        os.sched_setaffinity(0, {max(cores)})
        os.execv(sys.executable, [sys.executable, *sys.argv])
    torch.set_num_threads(1)
    if not options.default_malloc:
        keep_freed_memory()
    print(f"{'operator':14} {'script':>8} {'opsweep':>8} {'ratio':>6}   (ns an element, medians)")
    figures = []
    for dtype, (_, target) in DTYPES.items():
        ratios = {op: compare(options.command, make_cases(op, dtype)) for op in FORWARDS}
        figures.append(
            Figure(f"A whole {dtype} case: over the script", ratios, least_target=target)
        )
    save(figures, options.figures)


if __name__ == "__main__":
    main()
