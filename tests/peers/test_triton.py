"""Triton kernels that a script defines reach the workers of verify."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TRITON = Path(__file__).parents[2] / ".peers" / "triton"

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

INTERPRETED = """
def double(x):
    y = torch.empty_like(x)
    kernel[(triton.cdiv(len(x), 128),)](y, x, len(x))
    return y

x = torch.randn(200)
assert opsweep.verify(double, lambda x: 2 * x, (x,), suites="example")
assert not opsweep.verify(double, lambda x: 3 * x, (x,), suites="example", raise_exception=False)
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


@pytest.mark.parametrize(
    ("interpret", "text"),
    [
        ("1", KERNELS + INTERPRETED),
        ("0", KERNELS + COMPILED),
        ("0", NOTEBOOK.format(KERNELS + COMPILED)),
    ],
    ids=["interpreted", "compiled", "notebook"],
)
def test_a_kernel_of_the_main_module_runs_in_a_worker(interpret, text, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(text)
    settings = {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": tmp_path, "PYTHONPATH": TRITON}
    ran = subprocess.run(
        [sys.executable, script], env=os.environ | settings, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
