"""Runs the command in the tests' own process, which has imported PyTorch already."""

import os
from dataclasses import dataclass

import pytest

from opsweep import _core
from opsweep._operators import catalog
from opsweep._sweep import worker_command


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def opsweep(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(*words):
        catalog._definitions_in.cache_clear()
        arguments = [os.fsencode(word) for word in words]
        status = _core.run_command_line(arguments, worker_command(), catalog.load_file)
        return Outcome(status, *capfd.readouterr())

    return run
