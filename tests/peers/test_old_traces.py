"""The traces in tests/compatibility, which earlier releases wrote."""

import json
import subprocess
import sys

import pytest
from manual import ROOT


@pytest.mark.parametrize("trace", sorted(ROOT.glob("tests/compatibility/*/model.trace")))
def test_a_stored_trace_replays(trace, tmp_path):
    command = [sys.executable, "-m", "opsweep", "replay", trace, "--backend=torch", "--format=json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    statuses = [json.loads(line).get("status") for line in done.stdout.splitlines()]
    assert statuses.count("pass") >= 10
