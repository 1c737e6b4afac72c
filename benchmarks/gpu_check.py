"""Checks all that needs a GPU within ten minutes, and prints one table. See docs/guides/cuda.md."""

from __future__ import annotations

import argparse
import os
import shutil
import site
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from figures import BenchmarkError, markdown_table, results_of
from gpu_rows import PARTS, Row, Rows

ROWS_AT_ONCE = 6
SHARE_OF_CHECKS = 0.6
"""Of the time, where the benchmarks run too. They have the GPU to themselves for the rest."""
PACKING_SECONDS = 10


def find_nvidia_libraries() -> None:
    """Those that pip installed come first, since PyTorch and JAX load them in any case."""
    folders = [each for root in site.getsitepackages() for each in Path(root).glob("nvidia/*/lib")]
    if nvcc := shutil.which("nvcc"):
        folders += Path(nvcc).resolve().parents[1].glob("lib*")
    given = os.environ.get("LD_LIBRARY_PATH")
    os.environ["LD_LIBRARY_PATH"] = ":".join(map(str, [*folders, *([given] if given else [])]))


def timed(name: str, step: Callable[[], Row]) -> tuple[str, str, str, str]:
    start = time.monotonic()
    outcome, verdict = step()
    cell = " ".join(outcome.replace("|", "/").split())[:300]
    return name, cell, f"{time.monotonic() - start:.0f}", verdict


def run_parts(
    parts: Iterable[str], logs: Path, is_rehearsal: bool, end: float
) -> Iterator[tuple[str, str, str, str]]:
    """Gives each row as it ends."""
    checks = [PARTS[part] for part in PARTS if part in parts and part != "speed"]
    now = time.monotonic()
    rows = Rows(
        logs, is_rehearsal, now + (end - now) * (SHARE_OF_CHECKS if "speed" in parts else 1)
    )
    with ThreadPoolExecutor(ROWS_AT_ONCE) as pool:
        started = [pool.submit(timed, *step) for steps in checks for step in steps(rows)]
        yield from (each.result() for each in as_completed(started))
    if "speed" in parts:
        yield from (timed(*step) for step in PARTS["speed"](Rows(logs, is_rehearsal, end)))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("gpu-check"),
        help="the folder for table.md and results.tar.gz",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--seconds", type=float, default=580, help="the time limit of it all")
    parser.add_argument("--rehearse", action="store_true", help="few cases, small; no real figures")
    return parser.parse_args()


def main() -> int:
    start = time.monotonic()
    options = parse_options()
    find_nvidia_libraries()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        (backend,) = results_of("backends", "cuda")
    except BenchmarkError as error:
        backend = {"reason": error}
    if "version" not in backend:
        print(backend["reason"], file=sys.stderr)
        return 2
    options.results.mkdir(parents=True, exist_ok=True)
    table = options.results / "table.md"
    verdicts = set()
    with tempfile.TemporaryDirectory() as logs, table.open("w") as file:

        def write(text: str) -> None:
            for stream in (file, sys.stdout):
                print(text, end="", file=stream, flush=True)

        write(f"opsweep {backend['version']}\n\n")
        write(markdown_table(("Check", "Outcome", "Seconds", "Verdict"), ()))
        end = start + options.seconds - PACKING_SECONDS
        try:
            for row in run_parts(options.only, Path(logs), options.rehearse, end):
                write(f"| {' | '.join(row)} |\n")
                verdicts.add(row[-1])
        finally:
            with tarfile.open(
                options.results / "results.tar.gz", "w:gz", compresslevel=6
            ) as packed:
                packed.add(logs, "gpu-check")
                packed.add(table, "gpu-check/table.md")
    return 1 if "FAILED" in verdicts else 2 if "not tested" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
