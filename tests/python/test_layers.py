"""scripts/check_layers.py, on a copy of src with one planted line."""

import shutil
import subprocess
import sys

import pytest
from manual import ROOT


@pytest.fixture
def check(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    (tmp_path / "python").symlink_to(ROOT / "python")

    def with_line(path, line):
        planted = tmp_path / "src" / path
        planted.parent.mkdir(exist_ok=True)
        planted.write_text(line + "\n")
        command = [sys.executable, ROOT / "scripts/check_layers.py", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stdout

    return with_line


@pytest.mark.parametrize(
    ("path", "line", "message"),
    [
        ("shrink/new.cc", '#include "ops/eigh/signatures.h"', "the engine includes"),
        ("backends/new.h", "#include <ops/built_in.h>", "the engine includes"),
        ("ops/new.cc", '#include "ops/elementwise/contract.h"', "the engine includes"),
        ("plan/new.cc", "if (family == Family::eigh) return;", "names a family: Family::"),
        ("cli/new.cc", "if (family_of(name)) return;", "names a family: family_of"),
        ("case/new.cc", "return batch_norm::channels(x);", "names a family: batch_norm::"),
        ("case/new.cc", "using namespace opsweep::eigh;", "names a family"),
        ("explain/new.cc", 'if (subject.op->name() == "eigh") return;', "the operator eigh"),
        ("report/new.cc", 'if ("all_reduce" != word) return;', "the operator all_reduce"),
        ("report/new.cc", 'return line.starts_with("elu_bw");', "the operator elu_bw"),
        ("tensor/new.h", '#include "case/case.h"', "not in a layer below"),
        ("judge/new.h", '#include "ops/operator.h"', "not in a layer below"),
        ("ops/eigh/new.h", '#include "ops/batch_norm/signatures.h"', "not in a layer below"),
        ("kernels/cpu/new.cc", '#include "ops/batch_norm/reference.h"', "more than a signature"),
        ("misc/new.cc", "", "no place in LAYERS"),
    ],
)
def test_a_planted_violation_is_found(check, path, line, message):
    status, output = check(path, line)
    [found] = output.splitlines()
    assert status == 1
    assert found.startswith((f"src/{path}:1: ", "src/misc: "))
    assert message in found


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("kernels/new.cc", "if (family_of(name) == Family::eigh) return;"),
        ("backends/nvidia/new.cc", '#include "ops/eigh/signatures.h"'),
        ("graph/new.cc", '#include "ops/elementwise/contract.h"'),
        ("case/new.cc", 'if (strides == "broadcast") return;  // unlike eigh::settle'),
    ],
)
def test_what_is_allowed_passes(check, path, line):
    assert check(path, line) == (0, "")
