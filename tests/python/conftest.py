import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from emulated import EMULATED

import opsweep


@pytest.fixture
def backend_file(tmp_path):
    """Writes a backend file that has NumPy and opsweep imported, and returns its path."""

    def write(source, name="kernels.py"):
        path = tmp_path / name
        path.write_text("import numpy as np\nimport opsweep\n" + textwrap.dedent(source))
        return path

    return write


@pytest.fixture
def python(tmp_path):
    """Runs this interpreter in an empty folder."""

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def opsweep_json(python):
    """Runs the opsweep command, and returns its exit status and its JSON objects."""

    def run(*arguments):
        done = python("-m", "opsweep", *arguments, "--format", "json")
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture
def emulated_package(tmp_path, monkeypatch):
    """Gives new interpreters a copy of the package whose CUDA plug-ins emulate two GPUs."""
    folder = tmp_path / "site"
    package = Path(opsweep.__file__).parent
    shutil.copytree(package, folder / "opsweep")
    for plugin in EMULATED.glob("opsweep-*.so"):
        shutil.copy(plugin, folder / "opsweep")
    monkeypatch.setenv("PYTHONPATH", f"{folder}:{Path(__file__).parents[1] / 'testing'}")
    monkeypatch.setenv("OPSWEEP_EMULATED_GPUS", "2")
    return folder
