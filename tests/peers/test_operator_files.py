"""@opsweep.operator and --ops: a user's operator gets all that a built-in one has."""

import json
import subprocess
import sys

import pytest
import torch

import opsweep
from opsweep._operators import catalog

OPERATORS = '''
import torch
import opsweep

@opsweep.operator(x="M=5,N", w="N", dtypes=["f32"])
def scaled_norm(x, w, *, eps=1e-6):
    """x over its RMS, times w"""
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * w
'''

LOSES_COLUMNS = """
import numpy as np

def scaled_norm(x, w, *, eps):
    squares = (x[:, :100] ** 2).sum(-1, keepdims=True)
    return x / np.sqrt(squares / x.shape[1] + eps) * w
"""

RULE = """
backend = "mine.py"

[[rule]]
when = "op = scaled_norm and N > 100"
kind = "value"
max_rel_error = 2
reason = "the tail is dropped"
"""

PLUGIN = """
#include <math.h>
#include <opsweep/backend.h>

static int run(const OpsweepCall* call, char* message) {
  const float* x = call->inputs[0]->dl->data;
  const float* w = call->inputs[1]->dl->data;
  float* y = call->outputs[0]->dl->data;
  const int64_t n = call->inputs[1]->size;
  for (int64_t row = 0; row < call->outputs[0]->size; row += n) {
    double squares = 0;
    for (int64_t i = 0; i < n; ++i) squares += (double)x[row + i] * x[row + i];
    const double rms = sqrt(squares / n + opsweep_attribute(call, "eps")->number);
    for (int64_t i = 0; i < n + PAST; ++i) y[row + i] = x[row + i % n] / rms * w[i % n];
  }
  return OPSWEEP_OK;
}

const OpsweepBackend* opsweep_backend(void) {
  static const OpsweepBackend backend = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                                         .struct_size = sizeof(OpsweepBackend),
                                         .name = "plain", .version = "1", .run = run};
  return &backend;
}
"""


def command(folder, *words):
    return subprocess.run(
        [sys.executable, "-m", "opsweep", *words], cwd=folder, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("operators")
    (path / "myops.py").write_text(OPERATORS)
    (path / "mine.py").write_text(LOSES_COLUMNS)
    return path


def test_the_reference_and_its_gradient_pass_on_torch(folder):
    words = "run", "scaled_norm*", "--ops", "myops.py", "--backend", "torch", "--db", "torch.db"
    done = command(folder, *words, "--format", "json")
    assert done.returncode == 0, done.stderr
    results = list(map(json.loads, done.stdout.splitlines()))
    assert {each["op"] for each in results} == {"scaled_norm", "scaled_norm_bw"}


def test_a_fault_is_found_explained_shrunk_and_reported(folder):
    done = command(folder, "run", "scaled_norm", "--ops", "myops.py", "--backend", "mine.py")
    assert done.returncode == 1, done.stderr

    # The database has the definition, so these need neither the file nor PyTorch.
    explained = command(folder, "explain").stdout
    assert "when N >" in explained
    assert f"--backend mine.py --ops {folder / 'myops.py'}" in explained
    assert "scaled_norm" in command(folder, "support").stdout
    assert command(folder, "report", "--html", "report.html").returncode in (0, 1)
    assert "scaled_norm" in (folder / "report.html").read_text()

    options = "--ops", "myops.py", "--backend", "mine.py"
    assert "M=1 N=101 " in command(folder, "shrink", "scaled_norm N=257", *options).stdout
    (folder / "known.toml").write_text(RULE)
    covered = command(
        folder, "check", "scaled_norm x.shape=2x257", *options, "--known", "known.toml"
    )
    assert covered.returncode == 0, covered.stdout + covered.stderr


@pytest.mark.parametrize(("past", "status"), [(0, 0), (1, 1)])
def test_a_plug_in_in_c(folder, past, status):
    (folder / "plain.c").write_text(PLUGIN)
    flags = "-shared", "-fPIC", f"-DPAST={past}", f"-I{opsweep.get_include()}"
    subprocess.run(["cc", *flags, "plain.c", "-lm", "-o", "plain.so"], cwd=folder, check=True)
    words = "run", "scaled_norm", "--suite", "values", "--ops", "myops.py", "--db", "plain.db"
    done = command(folder, *words, "--backend", "plain.so")
    assert (done.returncode, "overrun" in done.stdout) == (status, past > 0), done.stderr


def test_bench_times_it(folder):
    backends = "--backend", "mine.py", "--backend", "torch"
    done = command(
        folder,
        "bench",
        "scaled_norm",
        "--suite",
        "attributes",
        "--ops",
        "myops.py",
        *backends,
        "--rounds",
        "1",
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "defines no operator"),
        (OPERATORS.replace('w="N"', 'v="N"'), "unknown parameter 'v'"),
        (OPERATORS.replace("x * torch", "torch.rand_like(x) * torch"), "bad.py:8: it is random"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "bad.py").write_text(text)
    done = command(tmp_path, "ops", "--ops", "bad.py")
    assert done.returncode == 2
    assert message in done.stderr


def test_an_operator_of_this_process_can_be_swept():
    def weighted_rows(table, ids, scale, *, negate=False):
        return (-1 if negate else 1) * table[ids] * scale.to(table.dtype)

    def ignores_negate(table, ids, scale, *, negate):
        assert (ids.dtype, scale.dtype) == (torch.int64, torch.float32)
        return weighted_rows(table, ids, scale)

    with catalog.defining([]):
        opsweep.operator(table="V,D", ids="T:i64", scale=":f32")(weighted_rows)
        results = opsweep.sweep({"weighted_rows": ignores_negate}, framework="torch")
    assert results.causes[0].when == "negate = yes"
    assert "right if negate is ignored" in results.failures[0].findings[0]
