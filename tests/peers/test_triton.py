"""Triton is in a folder of its own, so all that uses it runs in other processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from manual import ROOT, follow

TRITON = Path(os.environ.get("OPSWEEP_TEST_TRITON", ROOT / ".peers" / "triton"))

KERNELS = """
import torch, triton, triton.language as tl, opsweep

WIDTH = tl.constexpr(128)

@triton.jit
def twice(x):
    return x + x

@triton.autotune([triton.Config({"PAST": 0})], key=["n"])
@triton.jit(do_not_specialize=["n"])
def kernel(y, x, n, PAST: tl.constexpr, BLOCK: tl.constexpr = WIDTH):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, twice(tl.load(x + at, mask=at < n)), mask=at < n + PAST)
"""

# Compiling for a GPU needs none.
COMPILED = """
from triton.backends.compiler import GPUTarget

def double(x):
    jit = kernel.fn
    assert jit.do_not_specialize == ["n"]
    types = {"y": "*fp32", "x": "*fp32", "n": "i32", "PAST": "constexpr", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(jit, types, {"PAST": 0, "BLOCK": 128})
    assert "add.f32" in triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"]
    return 2 * x

assert opsweep.verify(double, lambda x: 2 * x, (torch.randn(200),), suites="example")
"""

# As IPython runs a cell: its text is only in linecache.
NOTEBOOK = """
import linecache
cell = {!r}
linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
exec(compile(cell, "<cell 1>", "exec"))
"""


@pytest.fixture(autouse=True)
def _with_triton(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(TRITON), prepend=os.pathsep)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def run(*arguments):
    ran = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize(
    "text", [KERNELS + COMPILED, NOTEBOOK.format(KERNELS + COMPILED)], ids=["script", "notebook"]
)
def test_a_kernel_of_the_main_module_compiles_in_a_worker(text, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(text)
    run(script)


def test_the_interpreter_and_the_autotuner(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    checks = Path(__file__).with_name("triton_kernels").glob("check_*.py")
    run("-m", "pytest", "--quiet", "-p", "no:cacheprovider", *sorted(checks))


def test_the_guide(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert follow("docs/guides/triton.md", tmp_path) == 3


def test_a_launch_without_the_interpreter_names_the_fix():
    check = """
def double(x):
    y = torch.empty_like(x)
    kernel[(2,)](y, x, x.numel())
    return y

example = (torch.randn(200),)
results = opsweep.verify(double, lambda x: 2 * x, example, suites="example", raise_exception=False)
assert "TRITON_INTERPRET=1" in results.cases[0].reason, results
"""
    run("-c", NOTEBOOK.format(KERNELS + check))
