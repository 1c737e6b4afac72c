"""Checks all that needs a GPU within ten minutes, and prints one table. See docs/cuda.md."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import site
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from figures import (
    COLLECTIVES,
    BenchmarkError,
    Figure,
    bench,
    markdown_table,
    results_of,
    shares_of_ceiling,
    speedups,
)

import opsweep

HERE = Path(__file__).resolve().parent
SANITIZERS = ("memcheck", "racecheck", "initcheck", "synccheck")
SOLVERS = ("syevd", "syevj", "syev_batched", "syevj_batched")
# The checks share the GPU until the first of these, and the benchmarks have it until the second.
CHECKS_END, BENCHMARKS_END = 330, 590


class Row(NamedTuple):
    outcome: str
    passed: bool


Step = Callable[[], Row]


@dataclass(frozen=True)
class Check:
    folder: Path
    is_rehearsal: bool
    start: float

    def left(self, end: float) -> float:
        return max(self.start + end - time.monotonic(), 0.1)

    def sweep(self, backend: str, *targets: str, part: int = 1, is_ours: bool = True) -> Row:
        """A wrong value from a library is a finding. A call that breaks may be opsweep's fault."""
        jobs = min(len(os.sched_getaffinity(0)) // 2, 8) if backend == "cuda" else 1
        database = self.folder / f"{re.sub(r'[^a-z_]', '-', Path(backend).stem)}.db"
        options = [f"--backend={backend}", f"--db={database}", f"--jobs={max(jobs, 1)}"]
        options += ["--profile=strict", f"--part=1/{part * (97 if self.is_rehearsal else 1)}"]
        results = results_of("run", *targets, *options, timeout=self.left(CHECKS_END))
        counts = Counter(each["status"] for each in results)
        kinds = {each.get("kind") for each in results} - {None}
        has_fault = bool(kinds if is_ours else kinds & {"error", "crash", "timeout", "shape"})
        outcome = ", ".join(f"{count} {status}" for status, count in counts.most_common())
        return Row(outcome, counts["pass"] > 0 and not has_fault)

    def command(self, log: str, *words: object) -> Row:
        done = subprocess.run(
            list(map(str, words)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=self.left(CHECKS_END),
        )
        (self.folder / f"{log}.log").write_text(done.stdout)
        last_line = done.stdout.strip().rpartition("\n")[2].strip("= ")
        return Row(last_line[:200] or "no complaint", done.returncode == 0)

    def sanitize(self, tool: str) -> Row:
        """In one process, since workers are killed and the sanitizer would object to that."""
        program = "import opsweep, sys; opsweep.sweep(*sys.argv[1:], isolate=False).assert_passed()"
        sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        sweep = [sys.executable, "-c", program, "cuda", HERE / "gpu/sanitized.toml"]
        return self.command(tool, *sanitizer, *sweep)

    def example(self) -> Row:
        library = self.folder / "example.so"
        flags = ["-shared", "-Xcompiler=-fPIC", f"-I{opsweep.get_include()}", "-o", library]
        built = self.command("nvcc", "nvcc", *flags, HERE.parent / "examples/cuda_plugin.cu")
        if not built.passed:
            return built
        kinds = [
            opsweep.check(f"{op} shape=67 dtype=f32", str(library)).kind
            for op in ("relu_bw", "square_bw")
        ]
        return Row(f"failures: {kinds}", kinds == [None, "overrun"])

    def checks(self) -> Iterator[tuple[str, Step]]:
        yield "cuda: every default sweep, strict", partial(self.sweep, "cuda", "*")
        for tool in SANITIZERS:
            yield f"compute-sanitizer {tool}", partial(self.sanitize, tool)
        yield "nccl: collectives, strict", partial(self.sweep, "nccl", *COLLECTIVES, part=3)
        peer = partial(self.sweep, is_ours=False)
        yield "nvidia: cuDNN and NCCL", partial(peer, "nvidia", "batch_norm_*", "all_*", part=5)
        for solver in SOLVERS:
            yield f"nvidia: {solver}", partial(peer, f"nvidia:{solver}", "eigh", part=11)
        for backend in ("torch:cuda", "jax:gpu"):
            yield backend, partial(peer, backend, "elu_bw", "batch_norm_train", "eigh", part=37)
        for library in ("torch", "jax"):
            script = [sys.executable, HERE / "gpu_arrays.py", library]
            yield f"opsweep.ops on {library} arrays", partial(self.command, library, *script)
        yield "the example plug-in", self.example

    def speed(self, suite: str, peers: list[str], target: float) -> Row:
        small = "--set=shape=2x4x4" if self.is_rehearsal else "--rounds=7"
        options = [f"--suite={suite}", f"--db={self.folder / 'bench.db'}", small]
        timeout = self.left(BENCHMARKS_END)
        contests = bench(["cuda", *peers], HERE / "gpu/timed.toml", *options, timeout=timeout)
        ratios = speedups(contests) if peers else shares_of_ceiling(contests)
        figure = Figure(suite, ratios, least_target=target)
        return Row(f"mean {figure.mean:.2f}, least {figure.least:.2f}, aim {target}", figure.is_met)

    def benchmarks(self) -> Iterator[tuple[str, Step]]:
        solvers = [f"nvidia:{each}" for each in SOLVERS if each.endswith("batched")]
        solvers += [] if self.is_rehearsal else ["torch:cuda"]
        modes = ["nvidia", "nvidia:persistent"]
        yield "elementwise over a device copy", partial(self.speed, "elementwise", [], 0.9)
        yield "ternary gradients over autograd", partial(self.speed, "ternary", ["torch:cuda"], 2)
        yield "batch norm over cuDNN", partial(self.speed, "batch_norm", modes, 1)
        yield "batched eigh over cuSOLVER", partial(self.speed, "eigh", solvers, 3)


def attempt(named: tuple[str, Step]) -> tuple[str, str, str]:
    name, step = named
    try:
        outcome, passed = step()
    except subprocess.TimeoutExpired:
        outcome, passed = "ran out of time", False
    except (BenchmarkError, OSError, opsweep.Error) as error:
        outcome, passed = " ".join(str(error).split())[:200], False
    print(f"{name}: {outcome}", file=sys.stderr, flush=True)
    return name, outcome.replace("|", "/"), "ok" if passed else "FAILED"


def find_nvidia_libraries() -> None:
    """Those that pip installed come first, since PyTorch and JAX load them in any case."""
    folders = [each for root in site.getsitepackages() for each in Path(root).glob("nvidia/*/lib")]
    if nvcc := shutil.which("nvcc"):
        folders += Path(nvcc).resolve().parents[1].glob("lib*")
    given = os.environ.get("LD_LIBRARY_PATH")
    os.environ["LD_LIBRARY_PATH"] = ":".join(map(str, [*folders, *([given] if given else [])]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("gpu-check"), help="for logs and runs")
    parser.add_argument("--rehearse", action="store_true", help="few cases, small; no real figures")
    options = parser.parse_args()
    find_nvidia_libraries()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    (backend,) = results_of("backends", "cuda")
    if "version" not in backend:
        print(backend["reason"], file=sys.stderr)
        return 2
    options.results.mkdir(parents=True, exist_ok=True)
    check = Check(options.results.resolve(), options.rehearse, time.monotonic())
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(attempt, check.checks()))
    rows += map(attempt, check.benchmarks())
    report = f"opsweep {backend['version']}, in {time.monotonic() - check.start:.0f} s\n\n"
    report += markdown_table(("Check", "Outcome", "Verdict"), rows)
    (options.results / "table.md").write_text(report)
    print(report, end="")
    return 0 if all(row[2] == "ok" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
