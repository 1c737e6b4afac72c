import json
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[2] / "build"


class Command:
    """The built opsweep command, run in an empty folder."""

    path = BUILD / "opsweep"
    sweeps = BUILD.parent / "sweeps"

    def __init__(self, folder):
        self.folder = folder

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        words = [self.path, *map(str, arguments)]
        return subprocess.Popen(words, cwd=self.folder, text=True, errors="replace", **pipes)

    def text(self, *arguments, given=None):
        process = self.start(*arguments, stdin=subprocess.PIPE)
        output, errors = process.communicate(given, timeout=600)
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)

    def json(self, *arguments, given=None):
        done = self.text(*arguments, "--format", "json", given=given)
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]

    def plugin(self, name="unruly"):
        return BUILD / "tests" / f"{name}.so"

    def fault(self, name):
        return BUILD / f"faults.so:{name}"

    def on_lengths(self, habit, count):
        """Arguments that run the unruly backend on lengths from 1 to `count`."""
        lengths = ",".join(map(str, range(1, count + 1)))
        backend = f"{self.plugin()}:{habit}"
        return ["run", "floor_bw dtype=f32", "--set", f"shape={lengths}", "--backend", backend]


@pytest.fixture
def opsweep(tmp_path):
    return Command(tmp_path)
