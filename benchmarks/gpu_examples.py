"""Checks that wrong GPU kernels are caught, and right ones pass: python gpu_examples.py plugin"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_arrays import give_up

import opsweep

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def expect(backend: str, kinds: dict[str, str | None]) -> None:
    """`kinds` has the kind of failure for each case line, or None for a pass."""
    for case, kind in kinds.items():
        result = opsweep.check(case, backend)
        if (result.status, result.kind) != ("fail" if kind else "pass", kind):
            sys.exit(f"{case}: expected {kind or 'a pass'}, got {result.status}: {result.reason}")


def check_plugin() -> None:
    if shutil.which("nvcc") is None:
        give_up("nvcc is not installed")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/example.so"
        flags = ["-shared", "-Xcompiler=-fPIC", f"-I{opsweep.get_include()}", "-o", library]
        if subprocess.run(["nvcc", *flags, EXAMPLES / "cuda_plugin.cu"]).returncode != 0:
            sys.exit("nvcc could not build it")
        expect(library, {"relu_bw shape=67": None, "square_bw shape=67": "overrun"})


if __name__ == "__main__":
    {"plugin": check_plugin}[sys.argv[1]]()
